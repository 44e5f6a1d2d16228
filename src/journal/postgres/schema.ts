/**
 * What journals and approvals need in a database. It is made on first use, and is safe to run again. An append is a
 * procedure because the server keeps a procedure's plan, which a pooler does not allow for a prepared statement.
 *
 * The procedure is the fence. It inserts only while the run is the session's holder, and keeps that row locked until its
 * commit. So whoever takes the session over sees every line of the run before, and that run can add no more.
 */
export const POSTGRES_SCHEMA = `SELECT pg_advisory_xact_lock(hashtext('verdictlog_schema'));

CREATE TABLE IF NOT EXISTS verdictlog_sessions (
  session_id text PRIMARY KEY,
  status text NOT NULL,
  waits_for text[] NOT NULL DEFAULT '{}',
  holder uuid,
  lease_until timestamptz,
  updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX IF NOT EXISTS verdictlog_sessions_by_status ON verdictlog_sessions (status, updated_at);

CREATE TABLE IF NOT EXISTS verdictlog_journal (
  session_id text NOT NULL,
  line integer NOT NULL,
  entry text NOT NULL,
  PRIMARY KEY (session_id, line)
);

CREATE TABLE IF NOT EXISTS verdictlog_approvals (
  key text PRIMARY KEY,
  entry text NOT NULL,
  session_id text,
  waits_until bigint,
  kept_until bigint NOT NULL
);
CREATE INDEX IF NOT EXISTS verdictlog_approvals_by_session ON verdictlog_approvals (session_id);
CREATE INDEX IF NOT EXISTS verdictlog_approvals_waiting ON verdictlog_approvals (waits_until) WHERE waits_until IS NOT NULL;

CREATE OR REPLACE FUNCTION verdictlog_durable() RETURNS boolean LANGUAGE sql AS $$
  SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$$;

CREATE OR REPLACE PROCEDURE verdictlog_append(session text, run uuid, number integer, content text)
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO verdictlog_journal (session_id, line, entry)
  SELECT session, number, content FROM verdictlog_sessions
  WHERE session_id = session AND holder = run AND verdictlog_durable() FOR SHARE;
  IF NOT FOUND THEN
    RAISE 'another run has taken the session over' USING ERRCODE = 'VL001';
  END IF;
END $$;
`;

/** The code with which the procedure refuses a run that is no longer the holder. */
export const TAKEN_OVER = 'VL001';
