"""The message classes of `schema.proto` and `plugins.proto`.

They live in a private pool, loaded from a descriptor set rather than from generated code: the
default pool already belongs to tensorboard, and generated code would pin protobuf's version.
"""

import pkgutil
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

FORMAT_VERSION = 3

NOT_A_MESSAGE = (DecodeError, UnicodeDecodeError)
"""What parsing bad bytes raises. The pure-Python backend raises the second for a bad string."""

Message: TypeAlias = Any  # classes made at run time have no static type

_pool: Any = descriptor_pool.DescriptorPool()  # type: ignore[no-untyped-call, unused-ignore]
_descriptors = pkgutil.get_data(__package__, "schema.binpb") or b""
for _file in descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file:
    _pool.AddSerializedFile(_file.SerializeToString())


def message_class(name: str) -> Any:
    return _class_of(_pool.FindMessageTypeByName(f"aiotb.{name}"))


def _class_of(descriptor: Any) -> Any:
    made = message_factory.GetMessageClass(descriptor)
    # Only protobuf's compiled backend provides nested classes, such as `Summary.Value`, by itself.
    for nested in descriptor.nested_types:
        setattr(made, nested.name, _class_of(nested))
    return made


Event = message_class("Event")
Summary = message_class("Summary")
