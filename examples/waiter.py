"""A waiter who comes when called, takes an order by grammar and has it confirmed. Run it from a clone."""

import soundfile

from replay.bundled import FOLDER
from robot_listen import Listener, Settings, load_recogniser
from robot_listen.control import Attend, Expect, Speaking

REPLY_S = 0.2  # A real robot takes this from its speech synthesiser.

settings = Settings(
    wake_words=("Jarvis",), stop_words=("stop",), grammar=str(FOLDER / "orders.yaml"), voices=True
)
listener = Listener("ring16", load_recogniser(), settings=settings)
listener.partials = False
order = {}


def ask_question(text, *intents):
    listener.control(Speaking(REPLY_S, text))  # so that it does not answer itself
    listener.control(Expect(intents=intents))
    print(f"Waiter: {text}")


def handle_final(final):
    if final.intent == "order":
        order.update(final.slots)
        ask_question("Any dessert?", "addDessert")
    elif final.intent == "addDessert":
        order.update(final.slots)
        ask_question(f"So {', '.join(order.values())}?", "confirm")
    elif final.intent == "confirm" and final.slots["confirmed"]:
        print(f"Order: {', '.join(order.values())}")
        listener.control(Attend())  # done with this customer
    else:
        order.clear()
        ask_question("What would you like?", "order")


for block in soundfile.blocks(FOLDER / "demo.flac", blocksize=160):
    for event in listener.feed(block):
        if event.type == "wake":
            print(f"(turns to {event.azimuth_deg:.0f} degrees)")
        elif event.type == "stop_word":
            print("(stops)")
        elif event.type == "final" and event.text:
            print(f"{'Customer' if event.addressed else '(overheard)'}: {event.text}")
            if event.addressed:
                handle_final(event)
