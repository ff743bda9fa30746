language: en
intents:
  order:
    data:
      - sentences:
          - "<request> [the|a] {dish} [and [a|an] {drink}]"
          - "<request> [a|an] {drink}"
  addDessert:
    data:
      - sentences:
          - "[and] <request> [the|a] {dessert} [after that]"
  confirm:
    data:
      - sentences: ["yes [that is right|that's right]"]
        slots: {confirmed: true}
      - sentences: ["no [that is wrong|that's wrong]"]
        slots: {confirmed: false}
expansion_rules:
  request: "(I would like|I'd like|I will have|I'll have|can I have)"
lists:
  dish:
    values: [bruschetta, gnocchi, risotto]
  drink:
    values: [coffee, macchiato, orange juice]
  dessert:
    values: [tiramisu]
