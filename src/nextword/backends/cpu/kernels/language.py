"""What Numba must be taught for the kernels: vectors, pointers, records, and signatures taken from annotations."""

import operator
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Concatenate, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, lower_getattr_generic, models, register_model

from nextword.backends.cpu import isa
from nextword.backends.cpu.records import Floats, Ints, Record

ISA = isa.chosen()
LANES = ISA.lanes
I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
VECTOR = ir.VectorType(F32, LANES)

Vec = Annotated[Any, "vector"]  # LANES 32-bit words in registers; a number in its place fills every lane
Vecs = Annotated[Any, "vectors"]  # a few of them, indexed by constants
Builder = Any


class VectorType(types.Type):  # type: ignore[misc]
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


class RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, record: type[Record]) -> None:
        self.fields = typing.get_type_hints(record, include_extras=True)
        super().__init__(record.__name__)


vector = VectorType("Vec")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))
register_model(RecordType)(lambda manager, kind: models.PrimitiveModel(manager, kind, I64.as_pointer()))

_TYPES = {
    int: types.int64,
    float: types.float32,
    bool: types.boolean,
    type(None): types.void,
    Vec: vector,
    Vecs: types.CPointer(vector),
    Floats: types.CPointer(types.float32),
    Ints: types.CPointer(types.int64),
}


def _numba_type(hint: Any) -> Any:
    if typing.get_origin(hint) is list:
        return types.CPointer(_numba_type(*typing.get_args(hint)))
    return _TYPES[hint] if hint in _TYPES else RecordType(hint)


def _signature(function: Callable[..., Any]) -> Any:
    hints = typing.get_type_hints(function, include_extras=True)
    hints.pop("builder", None)
    result = _numba_type(hints.pop("return"))
    return result(*map(_numba_type, hints.values()))


def _compile[F: Callable[..., Any]](function: F, **options: bool) -> F:
    # Kernels never raise, allocate or touch a Python object, so their machine code needs no run time.
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(_signature(function), error_model="numpy", **options)(function))


def kernel[F: Callable[..., Any]](function: F) -> F:
    return _compile(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A kernel that is copied into each caller, where its constant arguments unroll its loops and drop its branches."""
    return _compile(function, forceinline=True)


def primitive[**P, R](emit: Callable[Concatenate[Builder, P], R], spelled: Any = None) -> Callable[P, R]:
    """Make a function that emits LLVM code callable from kernels, by its own name or `spelled` as an operator."""
    _register(emit, _signature(emit), spelled)
    return cast(Callable[P, R], emit)


def _register(emit: Callable[..., Any], signature: Any, spelled: Any) -> None:
    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = spelled or emit

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if spelled and all(isinstance(argument, types.Number) for argument in arguments):
                return None  # plain arithmetic keeps its meaning
            fits = map(self.context.can_convert, arguments, signature.args, strict=True)
            return signature if len(arguments) == len(signature.args) and all(fits) else None

    @lower_builtin(Template.key, *signature.args)  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Builder, _: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if result is None else result

    templates.infer_global(Template.key, types.Function(Template))


def looping[**P](step: Callable[P, int]) -> Callable[P, Iterable[int]]:
    """Make a kernel into something to loop over: each turn calls it with the same arguments, until it returns -1."""
    [compiled] = cast(Any, step).overloads.values()
    state = types.Tuple(compiled.signature.args)

    class Loop(types.SimpleIteratorType):  # type: ignore[misc]
        pass

    loop = Loop(f"Loop({step.__name__})", types.int64)
    register_model(Loop)(lambda manager, kind: models.TupleModel(manager, state))

    @lower_builtin("iternext", loop)  # type: ignore[untyped-decorator]
    @imputils.iternext_impl(imputils.RefType.UNTRACKED)  # type: ignore[untyped-decorator]
    def turn(context: Any, builder: Builder, _: Any, arguments: Any, result: Any) -> None:
        context.add_linking_libs([compiled.library])
        given = cgutils.unpack_tuple(builder, arguments[0])
        value = context.call_internal(builder, compiled.fndesc, compiled.signature, given)
        result.set_valid(builder.icmp_signed(">=", value, I64(0)))
        result.yield_(value)

    def start(builder: Builder, *arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments)

    _register(start, loop(*state), None)
    return cast(Callable[P, Iterable[int]], start)


def shuffle(builder: Builder, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    chosen = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(chosen)), chosen))


@lower_cast(types.Number, VectorType)  # type: ignore[untyped-decorator]
def _broadcast(context: Any, builder: Builder, source: Any, _: Any, value: Any) -> Any:
    first = builder.insert_element(VECTOR(None), context.cast(builder, value, source, types.float32), I32(0))
    return shuffle(builder, first, first, [0] * LANES)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        hint = record.fields[name]
        return types.float64 if hint is float else _numba_type(hint)


@lower_getattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Builder, record: RecordType, struct: Any, name: str) -> Any:
    field = builder.gep(struct, [I64(list(record.fields).index(name))])
    kind = context.get_value_type(context.typing_context.resolve_getattr(record, name))
    return builder.load(builder.bitcast(field, kind.as_pointer()))


def _advance_floats(builder: Builder, pointer: Floats, count: int) -> Floats:
    return builder.gep(pointer, [count])


def _advance_ints(builder: Builder, pointer: Ints, count: int) -> Ints:
    return builder.gep(pointer, [count])


primitive(_advance_floats, operator.add)
primitive(_advance_ints, operator.add)
