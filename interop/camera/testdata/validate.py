"""Says of each SOAP body in a JSON list on standard input whether ONVIF's schemas allow it."""
import json
import os
import sys
from xml.dom import minidom

sys.path.insert(0, sys.argv[1])
import xmlschema

folder = os.path.join(sys.argv[1], "onvif", "wsdl")
schemas = {}
for name in ("devicemgmt.wsdl", "media.wsdl"):
    wsdl = minidom.parse(os.path.join(folder, name)).documentElement
    types = wsdl.getElementsByTagNameNS("http://www.w3.org/2001/XMLSchema", "schema")[0]
    for key, value in wsdl.attributes.items():
        if key.startswith("xmlns:") and not types.hasAttribute(key):
            types.setAttribute(key, value)
    # The schemas themselves are ambiguous in places, by the letter of XML Schema 1.0.
    schema = xmlschema.XMLSchema(types.toxml(), base_url=folder, validation="lax", allow="local")
    schemas[schema.target_namespace] = schema

for body in json.load(sys.stdin):
    element = minidom.parseString(body).documentElement
    print(element.localName, schemas[element.namespaceURI].is_valid(body))
