"""A stdio MCP server with no SDK, which starts at once: `python bare.py [TOOL...]`.

Like many in the wild it speaks the older protocol, prints a banner and lists its tools in pages.
Any tool answers with its name and the process id, unless its arguments say otherwise.
"""

import json
import os
import sys
import time

TOOLS = sys.argv[1:] or ["search"]


def answer(method, params):
    if method == "initialize":
        info = {"name": "bare", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        page = int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(TOOLS) else {}
        return {"tools": [{"name": TOOLS[page], "inputSchema": {"type": "object"}}], **more}
    if method == "tools/call":
        time.sleep(params["arguments"].get("block_s", 0))
        text = {"type": "text", "text": f"{params['name']} {os.getpid()}"}
        return params["arguments"].get("result", {"content": [text]})
    return None


print("Starting with", os.environ.get("LEDGER_TOKEN"), flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
