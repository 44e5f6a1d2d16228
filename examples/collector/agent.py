"""A Python agent that reports to the collector with published packages alone.

    pip install agent-hooks-sdk opentelemetry-sdk opentelemetry-exporter-otlp-proto-http
    python agent.py

OTEL_EXPORTER_OTLP_ENDPOINT names the collector, if it is not on localhost:4318.
"""

import asyncio
import json
import uuid
from contextlib import nullcontext

from agent_hooks import AgentContextBuilder, Decision, InterceptionBlocked, InterceptionEmitter, Verdict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

# Here a record travels only on its span, so no span may be sampled out, and no event dropped.
provider = TracerProvider(
    sampler=ALWAYS_ON,
    span_limits=SpanLimits(max_events=SpanLimits.UNSET),
    resource=Resource.create({"service.name": "support-bot"}),
)
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("support-bot")


class NoTransfers:
    def intercept(self, context):
        if context["tool_call"]["name"] == "transfer":
            return Verdict(decision=Decision.DENY, reason="transfers_forbidden")
        return Verdict(decision=Decision.ALLOW)


def add_to_span(record):
    event = {"agent_hooks.record": json.dumps(record.to_wire())}
    span = trace.get_current_span()
    # Outside a span, add_event would discard the record without a word.
    with nullcontext(span) if span.is_recording() else tracer.start_span("policy") as carrier:
        carrier.add_event("agent_hooks.interception", event)


async def main():
    emitter = InterceptionEmitter()
    emitter.register(NoTransfers(), "no-transfers")
    emitter.set_record_sink(add_to_span)
    contexts = AgentContextBuilder(agent_id="support", framework="custom", session_id=f"py-{uuid.uuid4().hex}")

    transfers = [("transfer", {"amount": amount}) for amount in (900, 500, 200, 100, 50)]
    for tool, args in [("lookup", {"ssn": "000-12-3456"}), *transfers]:
        call_id = uuid.uuid4().hex
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(args),  # The collector removes this.
        }
        with tracer.start_as_current_span(f"execute_tool {tool}", attributes=attributes):
            try:
                await emitter.emit(contexts.pre_tool_call(call_id=call_id, name=tool, args=args))
                print(f"{tool}: allowed")
            except InterceptionBlocked:
                print(f"{tool}: denied")


with tracer.start_as_current_span("invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
    asyncio.run(main())
provider.shutdown()
