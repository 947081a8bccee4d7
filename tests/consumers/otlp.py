"""Parses an OTLP request with OpenTelemetry's own classes, checks its dictionary, and prints it as JSON."""

import json
import sys
from pathlib import Path

from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

data = Path(sys.argv[1]).read_bytes()
request = ExportProfilesServiceRequest.FromString(data)
assert not UnknownFieldSet(request)
request.DiscardUnknownFields()
assert request.ByteSize() == len(data), "some field is unknown, or has another type"

tables = request.dictionary
strings = tables.string_table
for field in tables.DESCRIPTOR.fields:
    entries = [entry if isinstance(entry, str) else entry.SerializeToString() for entry in getattr(tables, field.name)]
    assert not entries[0], f"{field.name} must begin with an empty entry"
    assert len(set(entries)) == len(entries), f"{field.name} has an entry twice"


def value_of(value):
    return getattr(value, value.WhichOneof("value"))


def attributes(indexes):
    found = [tables.attribute_table[index] for index in indexes]
    named = {strings[one.key_strindex]: value_of(one.value) for one in found}
    assert len(named) == len(found), "a key occurs twice"
    return named


def frame(index):
    location = tables.location_table[index]
    (line,) = location.lines
    function = tables.function_table[line.function_index]
    kind = attributes(location.attribute_indices).get("profile.frame.type")
    return [strings[function.name_strindex], strings[function.filename_strindex], line.line, kind]


def sample(one):
    link = tables.link_table[one.link_index]
    return {
        "frames": [frame(index) for index in reversed(tables.stack_table[one.stack_index].location_indices)],
        "attributes": attributes(one.attribute_indices),
        "link": [link.trace_id.hex(), link.span_id.hex()],
        "value": sum(one.values),
    }


(resource,) = request.resource_profiles
((profile,),) = (scope.profiles for scope in resource.scope_profiles)
seen = {
    "resource": {one.key: value_of(one.value) for one in resource.resource.attributes},
    "type": [strings[profile.sample_type.type_strindex], strings[profile.sample_type.unit_strindex]],
    "start": profile.time_unix_nano,
    "duration": profile.duration_nano,
    "period": profile.period,
    "attributes": attributes(profile.attribute_indices),
    "samples": [sample(one) for one in profile.samples],
}
print(json.dumps(seen))
