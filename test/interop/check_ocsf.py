"""Prints what ocsf-json-schema finds wrong with each line of standard input, and with its captions."""
import json
import sys
from functools import cache

from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

ocsf = get_ocsf_schema(version="1.8.0")
names = {about["uid"]: name for name, about in ocsf["classes"].items()}


@cache
def validator(class_uid, profiles):
    return Draft202012Validator(OcsfJsonSchemaEmbedded(ocsf).get_class_schema(names[class_uid], list(profiles)))


for line in sys.stdin.buffer:
    event = json.loads(line)
    for error in validator(event["class_uid"], tuple(event["metadata"].get("profiles", []))).iter_errors(event):
        print(error.json_path, error.message)
    for name in {"action", "disposition"} & event.keys():
        captions = ocsf["classes"]["api_activity"]["attributes"][f"{name}_id"]["enum"]
        # With 99, "Other", OCSF leaves the caption to the source.
        if event[f"{name}_id"] != 99 and event[name] != captions[str(event[f"{name}_id"])]["caption"]:
            print(name, "has another caption")
