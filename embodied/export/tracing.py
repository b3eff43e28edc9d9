"""Turn a torch function of small tensors into the body of a C function.

A traced tensor holds, for each entry, the number of a C expression. So torch itself carries out
every operation that only moves entries around. Arithmetic is written out entry by entry; layers
and activations become calls and loops on a `work` array. The helpers are in `numeric.c`.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F

GROUP = 8  # outputs that `dense` sums at once, in registers
LOOP_FROM = 16  # entries; a shorter activation is written out

_MOVES = {
    *("alias", "cat", "clone", "detach", "expand", "index_select", "permute", "select", "slice"),
    *("split", "split_with_sizes", "squeeze", "stack", "t", "transpose", "unbind", "unsqueeze"),
    *("view", "_unsafe_view", "_to_copy"),
}
_ARITHMETIC = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "rsub": "{1} - {0}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "addcmul": "{0} + {1} * {2}",
    "rsqrt": "1.0f / sqrtf({0})",
    "cos": "sine({0}, 0.25f)",
    "sin": "sine({0}, 0.0f)",
    "clamp_max": "{0} < {1} ? {0} : {1}",
}
_ACTIVATIONS = {
    "relu": "{0} > 0.0f ? {0} : 0.0f",
    "tanh": "tanhf({0})",
    "clamp": "clamp({0}, {1}, {2})",
}


@dataclass
class _Traced:
    ids: Tensor


@dataclass
class Program:
    lines: list[str] = field(default_factory=list)
    arrays: dict[str, list[str]] = field(default_factory=dict)  # constants, by name
    work: int = 0  # floats
    multiplications: int = 0  # in layers


def literal(value: float) -> str:
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{np.float32(value)!s}f"


def trace(
    function: Callable[..., Sequence[Tensor]], inputs: Mapping[str, Tensor], outputs: Sequence[str]
) -> Program:
    """The names are those of C arrays. An output may be one of the inputs."""
    with torch.no_grad():
        graph = make_fx(function)(*inputs.values())
        writer = _Writer(graph)
        results = writer.run(*(writer.array(name, x.shape) for name, x in inputs.items()))
    values = [[writer.text(i) for i in writer.ids(result).flatten().tolist()] for result in results]
    for name, entries in zip(outputs, values, strict=True):
        writer.program.lines += [f"{name}[{i}] = {entry};" for i, entry in enumerate(entries)]
    return writer.program


class _Writer(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.program = Program()
        self._expressions: list[tuple[str, Sequence[int]]] = []
        self._names: dict[int, str] = {}
        self._places: dict[int, tuple[str, int]] = {}  # of the entries that lie in an array

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        joins = bool(args) and isinstance(args[0], list)  # as cat and stack do
        traced = any(isinstance(x, _Traced) for x in (args[0] if joins else args))
        if target is operator.getitem or not traced:
            return target(*args, **kwargs)
        name = target.overloadpacket.__name__
        if name in _MOVES:
            ids = [self.ids(x) for x in args[0]] if joins else self.ids(args[0]).contiguous()
            moved = target(ids, *args[1:])
            return _Traced(moved) if isinstance(moved, Tensor) else [_Traced(x) for x in moved]
        if name in _ARITHMETIC:
            return self._each(_ARITHMETIC[name], *args, **kwargs)
        if name in _ACTIVATIONS:
            return self._activate(_ACTIVATIONS[name], *args)
        return getattr(self, f"_{name}")(*args)

    def array(self, name: str, shape: Sequence[int], first: int = 0) -> _Traced:
        ids = [self._new(f"{name}[{first + i}]") for i in range(math.prod(shape))]
        self._places |= {entry: (name, first + i) for i, entry in enumerate(ids)}
        return _Traced(torch.tensor(ids).view(*shape))

    def ids(self, value: Any) -> Tensor:
        if isinstance(value, _Traced):
            return value.ids
        constants = torch.as_tensor(value)
        texts = map(literal, constants.flatten().tolist())
        ids = [self._constant(text) for text in texts]
        return torch.tensor(ids, dtype=torch.long).view(constants.shape)

    def text(self, entry: int) -> str:
        """Entries are written when first needed, so none is unused."""
        if entry not in self._names:
            template, operands = self._expressions[entry]
            text = template.format(*map(self.text, operands))
            self._names[entry] = f"v{len(self.program.lines)}"
            self.program.lines.append(f"const float {self._names[entry]} = {text};")
        return self._names[entry]

    def _new(self, template: str, operands: Sequence[int] = ()) -> int:
        self._expressions.append((template, operands))
        return len(self._expressions) - 1

    def _constant(self, text: str) -> int:
        self._names[entry := self._new(text)] = text
        return entry

    def _each(self, template: str, *operands: Any) -> _Traced:
        ids = torch.stack(torch.broadcast_tensors(*map(self.ids, operands)), -1)
        rows = ids.reshape(-1, len(operands)).tolist()
        made = torch.tensor([self._new(template, row) for row in rows], dtype=torch.long)
        return _Traced(made.view(ids.shape[:-1]))

    def _reserve(self, size: int) -> int:
        self.program.work += size
        return self.program.work - size

    def _pointer(self, value: _Traced | Tensor) -> str:
        """To the entries side by side, which are copied together if they are not."""
        if isinstance(value, Tensor):
            name = f"constants_{len(self.program.arrays)}"
            self.program.arrays[name] = [literal(x) for x in value.flatten().tolist()]
            return name
        entries = value.ids.flatten().tolist()
        array, first = self._places.get(entries[0], ("", 0))
        if any(self._places.get(entry) != (array, first + i) for i, entry in enumerate(entries)):
            array, first = "work", self._reserve(len(entries))
            for index, entry in enumerate(entries):
                self.program.lines.append(f"work[{first + index}] = {self.text(entry)};")
        return f"({array} + {first})"

    def _activate(self, template: str, x: _Traced, *bounds: Any) -> _Traced:
        size, shape = x.ids.numel(), x.ids.shape
        if size < LOOP_FROM:
            return self._each(template, x, *bounds)
        operands = [f"{self._pointer(x)}[i]"] + [
            f"{self._pointer(b.expand(shape))}[i]" if isinstance(b, Tensor) else literal(b)
            for b in bounds
        ]
        first, text = self._reserve(size), template.format(*operands)
        self.program.lines.append(f"for (int i = 0; i < {size}; i++) work[{first} + i] = {text};")
        return self.array("work", shape, first)

    def _addmm(self, bias: Tensor, x: _Traced, weight: Tensor) -> _Traced:
        inputs, outputs = weight.shape
        # Each group's biases, then its weights for one input after another.
        table = F.pad(torch.cat([bias[None], weight]), (0, -outputs % GROUP))
        weights = self._pointer(table.view(inputs + 1, -1, GROUP).transpose(0, 1))
        source, first = self._pointer(x), self._reserve(table.shape[1])
        self.program.lines.append(
            f"dense({weights}, {source}, {inputs}, work + {first}, {outputs});"
        )
        self.program.multiplications += weight.numel()
        return self.array("work", (1, outputs), first)

    def _native_layer_norm(self, x: _Traced, _shape: Any, _w: None, _b: None, eps: float) -> Any:
        size = x.ids.numel()
        source, first = self._pointer(x), self._reserve(size)
        self.program.lines.append(f"normalise({source}, work + {first}, {size}, {literal(eps)});")
        return self.array("work", x.ids.shape, first), None, None

    def _mm(self, left: Any, right: Any) -> _Traced:
        """One side is a constant, and mostly zeros."""
        if isinstance(left, _Traced):
            return _Traced(self._mm(right.T, _Traced(left.ids.T)).ids.T)
        entries = []
        for row in left.tolist():
            terms = [
                f"{literal(k)} * {{{i}}}".removeprefix("1.0f * ")
                for i, k in enumerate(filter(None, row))
            ]
            used = right.ids[[bool(k) for k in row], 0].tolist()
            entries.append(self._new(" + ".join(terms) or "0.0f", used))
        return _Traced(torch.tensor(entries)[:, None])

    def _sum(self, x: _Traced, axes: Sequence[int]) -> _Traced:
        (axis,) = axes
        terms = [_Traced(ids) for ids in x.ids.unbind(axis)]
        return self._each(" + ".join(f"{{{i}}}" for i in range(len(terms))), *terms)

    def _pow(self, x: _Traced, exponent: int) -> _Traced:
        return self._each(" * ".join(["{0}"] * exponent), x)

    def _constant_pad_nd(self, x: _Traced, widths: Sequence[int], value: float) -> _Traced:
        return _Traced(F.pad(x.ids, list(widths), value=self._constant(literal(value))))

    def _zeros_like(self, x: _Traced) -> Tensor:
        return torch.zeros(x.ids.shape)

    def _ones_like(self, x: _Traced) -> Tensor:
        return torch.ones(x.ids.shape)
