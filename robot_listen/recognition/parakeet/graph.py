"""Builds an ONNX graph whose large tensors are streamed to an external data file."""

from itertools import count
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

PAGE_BYTES = 4096  # onnxruntime memory-maps external tensors that are aligned to a page
CONTRIB_DOMAIN = "com.microsoft"

Operand = str | tuple[int, ...] | NDArray[Any]  # a node's output, int64 constants, or a tensor


class GraphBuilder:
    def __init__(self, data_file: BinaryIO, data_file_name: str) -> None:
        self._data_file, self._data_file_name = data_file, data_file_name
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._names = (f"t{index}" for index in count())

    def add_node(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Returns the name of the node's output."""
        (output,) = self._append_node(operator, operands, 1, attributes)
        return output

    def add_split(self, operand: str, output_count: int) -> list[str]:
        """Equal parts along the last axis."""
        return self._append_node("Split", (operand,), output_count, {"axis": -1, "num_outputs": output_count})

    def build_model(self, graph_input: ValueInfoProto, output_name: str) -> ModelProto:
        output = helper.make_tensor_value_info(output_name, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "model", [graph_input], [output], self._initializers)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _append_node(
        self, operator: str, operands: tuple[Operand, ...], output_count: int, attributes: dict[str, Any]
    ) -> list[str]:
        inputs = [operand if isinstance(operand, str) else self._add_tensor(operand) for operand in operands]
        outputs = [next(self._names) for _ in range(output_count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def _add_tensor(self, operand: tuple[int, ...] | NDArray[Any]) -> str:
        values = np.array(operand, np.int64) if isinstance(operand, tuple) else operand
        name = next(self._names)
        if values.nbytes < PAGE_BYTES:
            tensor = numpy_helper.from_array(values, name)
        else:
            data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
            tensor = TensorProto(
                name=name, dims=values.shape, data_type=data_type, data_location=TensorProto.EXTERNAL
            )
            self._data_file.write(bytes(-self._data_file.tell() % PAGE_BYTES))
            tensor.external_data.add(key="location", value=self._data_file_name)
            tensor.external_data.add(key="offset", value=str(self._data_file.tell()))
            tensor.external_data.add(key="length", value=str(values.nbytes))
            self._data_file.write(values.tobytes())
        self._initializers.append(tensor)
        return name
