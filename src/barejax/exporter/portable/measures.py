"""The C that tests a call's sizes, and works out its workspace."""

from barejax.backend.c.syntax import definition
from barejax.backend.identifiers import Namer
from barejax.core.abi import Metadata
from barejax.core.capacity import CAPACITIES
from barejax.core.target import Target
from barejax.exporter import workspace
from barejax.exporter.formulas import Formula
from barejax.exporter.interface import Interface
from barejax.exporter.portable.sizes import SizeWriter


def helper_name(role: str, interface: Interface) -> str:
    """That of one of a function's static helpers."""
    return f"barejax_{role}_{interface.name}"


class Measures:
    """For one function. `least` and `planned` are expressions, in bytes."""

    def __init__(
        self, interface: Interface, facts: Metadata, target: Target, sizes: SizeWriter
    ) -> None:
        self._interface, self._facts, self._target, self._sizes = interface, facts, target, sizes
        self._namer = Namer(*(x.name for x in interface.symbols))
        self.saved = workspace.saved_inputs(interface, facts)
        self.fixed_bytes = workspace.fixed_bytes(interface, facts, target)

    def definitions(self) -> list[str]:
        return [*self._measuring(), self._workspace_size()]

    def dynamic_axes(self) -> list[Formula]:
        return [
            n for array in self._interface.inputs for n in array.shape if isinstance(n, Formula)
        ]

    @property
    def is_measured(self) -> bool:
        """Whether the sizes or the workspace are worked out at each call."""
        return bool(self._interface.symbols) or self.fixed_bytes is None

    def _symbols(self) -> tuple[list[str], str]:
        names = [x.name for x in self._interface.symbols]
        return [f"int64_t {name}" for name in names], ", ".join(names)

    def least(self) -> str:
        if self.is_measured:
            return f"{helper_name('least_workspace', self._interface)}({self._symbols()[1]})"
        return str(self.fixed_bytes)

    def planned(self) -> str:
        axes = [self._sizes.axis(x) for x in self.dynamic_axes()]
        return f"{helper_name('planned', self._interface)}({', '.join([*axes, '1'])})"

    def _returned(self, total: str) -> str:
        return f"return {self._sizes.is_within(total, 'PTRDIFF_MAX')} ? (size_t){total} : SIZE_MAX;"

    def _measuring(self) -> list[str]:
        if not self.is_measured:
            return []
        interface, sizes, capacity = self._interface, self._sizes, CAPACITIES[64]
        tests = [f"{x.name} >= {x.minimum}" for x in interface.symbols]
        lengths = dict.fromkeys(self.dynamic_axes(), str(capacity.longest_axis))
        for axis in (n for x in interface.outputs for n in x.shape if isinstance(n, Formula)):
            lengths.setdefault(axis, "INT64_MAX")
        tests += [self._sizes.is_within(sizes.axis(x, True), most) for x, most in lengths.items()]
        for array in (*interface.inputs, *interface.outputs):
            if array.is_dynamic and not array.has_capacity:
                limits = ["PTRDIFF_MAX", *[str(capacity.most_bytes)] * (array in interface.inputs)]
                tests += [self._sizes.is_within(sizes.checked_bytes(array), x) for x in limits]
        total = self._namer("bytes")
        body = [f"if (!({test})) return SIZE_MAX;" for test in dict.fromkeys(tests)]
        body += [f"int64_t {total} = {self.planned()};", f"if ({total} < 0) return SIZE_MAX;"]
        body.append(f"if ({total}) {total} += {workspace.alignment(self._target) - 1};")
        body += [
            f"{total} = {sizes.checked('add', total, sizes.checked_bytes(x))};" for x in self.saved
        ]
        body.append(self._returned(total))
        about = "/* SIZE_MAX if a size is out of range. */\n"
        start = f"static size_t {helper_name('least_workspace', self._interface)}"
        return [about + definition(start, self._symbols()[0], body)]

    def _workspace_size(self) -> str:
        body = [f"return {self.least()};"]
        if self._facts.grows:
            least, total, sizes = self._namer("least"), self._namer("total"), self._sizes
            spare = "{} : {}".format(*map(workspace.spare_bytes, (False, True)))
            body = [f"const size_t {least} = {self.least()};"]
            body.append(f"if ({least} == SIZE_MAX) return SIZE_MAX;")
            body.append(f"int64_t {total} = (int64_t){least} + (SIZE_MAX > 0xffffffffu ? {spare});")
            for array in self._interface.inputs:
                copies = sizes.checked("mul", sizes.checked_bytes(array), workspace.SPARE_COPIES)
                body.append(f"{total} = {sizes.checked('add', total, copies)};")
            body.append(self._returned(total))
        return definition(f"size_t {self._interface.name}_workspace_size", self._symbols()[0], body)
