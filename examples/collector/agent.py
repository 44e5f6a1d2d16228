"""A Python agent that reports to the collector with published packages and their default settings.

    pip install agent-hooks-sdk opentelemetry-distro 'opentelemetry-exporter-otlp>=1.46'
    OTEL_SERVICE_NAME=support-bot opentelemetry-instrument python agent.py

OTEL_EXPORTER_OTLP_ENDPOINT names the collector, if it is not on localhost:4317.
"""

import asyncio
import json
import uuid
from contextvars import ContextVar

from agent_hooks import AgentContextBuilder, Decision, InterceptionBlocked, InterceptionEmitter, Verdict
from opentelemetry import trace
from opentelemetry.logs import get_logger

tracer = trace.get_tracer("support-bot")
logger = get_logger("support-bot")

# A record does not name its tool or its user. The collector makes facts of these attributes.
current_call = ContextVar("current_call", default={})


class NoTransfers:
    def intercept(self, context):
        if context["tool_call"]["name"] == "transfer":
            return Verdict(decision=Decision.DENY, reason="transfers_forbidden")
        return Verdict(decision=Decision.ALLOW)


def report(record):
    # A log event has the ids of the current span, and is sent even if that span is not sampled.
    attributes = {**current_call.get(), "agent_hooks.record": json.dumps(record.to_wire())}
    logger.emit(event_name="agent_hooks.interception", attributes=attributes)


async def main():
    emitter = InterceptionEmitter()
    emitter.register(NoTransfers(), "no-transfers")
    emitter.set_record_sink(report)
    contexts = AgentContextBuilder(agent_id="support", framework="custom", session_id=f"py-{uuid.uuid4().hex}")

    transfers = [("transfer", {"amount": amount}) for amount in (900, 500, 200, 100, 50)]
    for tool, args in [("lookup", {"ssn": "000-12-3456"}), *transfers]:
        current_call.set({"gen_ai.tool.name": tool, "user.id": "user-7"})
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(args),  # The collector removes this.
        }
        with tracer.start_as_current_span(f"execute_tool {tool}", attributes=attributes):
            try:
                await emitter.emit(contexts.pre_tool_call(call_id=uuid.uuid4().hex, name=tool, args=args))
                print(f"{tool}: allowed")
            except InterceptionBlocked:
                print(f"{tool}: denied")


with tracer.start_as_current_span("invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
    asyncio.run(main())
