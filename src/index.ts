import './support/bundled-require.js';

export type {
  ApprovalRedactor,
  ApprovalRequest,
  ApprovalResolution,
  ApprovalResolver,
} from './intercept/approval.js';
export type { ApprovalMemory } from './intercept/approval-memory.js';
export { AgentContextBuilder, type AgentContextOptions } from './intercept/builder.js';
export type {
  AgentContext,
  AgentShutdownContext,
  AgentStartupContext,
  InputContext,
  OutputContext,
  PostModelCallContext,
  PostToolCallContext,
  PreModelCallContext,
  PreToolCallContext,
} from './intercept/context.js';
export type { EmitOptions, InterceptorErrorHandler } from './intercept/emission.js';
export { InterceptionEmitter, type Outcome } from './intercept/emitter.js';
export { ApprovalPending, AuditUnavailable, InterceptionBlocked } from './intercept/errors.js';
export { contextIdentity, hmacSha256, type IdentityProvider } from './intercept/identity.js';
export type { EmitterOptions } from './intercept/options.js';
export type { HostFailure } from './intercept/record.js';
export {
  allow,
  deny,
  escalate,
  type Interceptor,
  transform,
  type Verdict,
  type VerdictEnvelope,
  warn,
} from './intercept/verdict.js';
export { ApprovalNotPending, type Approvals, type ApprovalsOptions } from './journal/approvals/approvals.js';
export { FolderApprovals } from './journal/approvals/folder.js';
export { MemoryApprovals } from './journal/approvals/memory.js';
export type { PendingApproval } from './journal/approvals/request.js';
export { SqliteApprovals } from './journal/approvals/sqlite.js';
export { EncryptedJournal, type EncryptionOptions } from './journal/encrypted.js';
export { JournalError, JournalInUse, ProtocolMismatch } from './journal/errors.js';
export { exportJournal, type JournalExport } from './journal/export.js';
export type { Journal, JournalWriter, RunEnding } from './journal/journal.js';
export { JsonlJournal } from './journal/jsonl.js';
export type { JournalKey } from './journal/keyring.js';
export { MemoryJournal } from './journal/memory.js';
export { SqliteJournal } from './journal/sqlite.js';
export type { SqliteConnection } from './journal/sqlite-connection.js';
export { type Audit, openPipeline } from './open-pipeline.js';
export type {
  Arrival,
  Batch,
  ExportContext,
  Exporter,
  Factory,
  Intake,
  Processor,
  Receiver,
  Refusal,
} from './pipeline/contracts.js';
export type { PipelineOptions } from './pipeline/options.js';
export type { ExporterStats, FlushResult, PipelineStats } from './pipeline/stats.js';
export { type Message, type MessageType, message, ProtocolError, roles } from './protocol/message.js';
export { Protocol } from './protocol/protocol.js';
export { choose, type Edge, loop, par, repeat, type Step, send } from './protocol/steps.js';
export type { Json, JsonObject, Redact } from './record/json.js';
export type { Notice } from './record/notice.js';
export { outcomeOf } from './record/outcome.js';
export type { SpanData } from './record/span.js';
export type { Entry, Facts, InterceptionPoint, InterceptionRecord, RecordSink } from './record/types.js';
export { Cancelled, InvalidMessage, LimitExceeded, SessionError } from './session/errors.js';
export { type Model, type ModelAnswer, type ModelRequest, type ModelToolCall, replies } from './session/model.js';
export type { SessionOptions } from './session/options.js';
export type { Participant } from './session/participant.js';
export { Agent } from './session/participants/agent.js';
export { type AgentTool, type ToolTurn, tool } from './session/participants/agent-tool.js';
export { Human } from './session/participants/human.js';
export { Machine } from './session/participants/machine.js';
export { Policy } from './session/participants/policy.js';
export { Script } from './session/participants/script.js';
export { type HumanIo, terminal } from './session/participants/terminal.js';
export { type Run, Session, type Transcript } from './session/session.js';
export type { Envelope, Turn } from './session/turn.js';
export { ConfigError } from './support/config.js';
export type { Logger, LogLine, LogWriter } from './support/log.js';
export { type PayloadFreeOptions, payloadFree } from './tracing/payload-free.js';
export type { Signal, Tracer } from './tracing/signals.js';
export { spanEventSink } from './tracing/span-event.js';
export { MemoryTracer, QueueTracer, watching } from './tracing/tracers.js';
