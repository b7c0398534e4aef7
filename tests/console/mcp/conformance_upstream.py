"""The tools that the conformance suite calls by name."""

import base64

from mcp.server import MCPServer
from mcp_types import CallToolResult, Tool

DATA = base64.b64encode(b"A few bytes.").decode()
TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "data": DATA, "mimeType": "image/png"}
NOTE = {"uri": "test://embedded-resource", "mimeType": "text/plain", "text": "A resource."}
RESOURCE = {"type": "resource", "resource": NOTE}
RESULTS = {
    "test_simple_text": {"content": [TEXT]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [{"type": "audio", "data": DATA, "mimeType": "audio/wav"}]},
    "test_embedded_resource": {"content": [RESOURCE]},
    "test_multiple_content_types": {"content": [TEXT, IMAGE, RESOURCE]},
    "test_error_handling": {"content": [{"type": "text", "text": "It failed."}], "isError": True},
}
ADDRESS = {"type": "object", "properties": {"city": {"type": "string"}}}
SCHEMAS = {name: {"type": "object"} for name in RESULTS} | {
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": ADDRESS},
        "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
        "additionalProperties": False,
    }
}


class Fixed(MCPServer):
    async def list_tools(self):
        return [
            Tool(name=n, description="For the suite.", input_schema=s) for n, s in SCHEMAS.items()
        ]

    async def call_tool(self, name, arguments, context=None):
        return CallToolResult.model_validate(RESULTS[name])


if __name__ == "__main__":
    Fixed("conformance").run()
