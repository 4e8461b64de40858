/**
 * The errors of Manager's client. Their classification distinguishes Manager's responses from those of a proxy or
 * gateway in front of it.
 */
import type { PermanentRestoreFailure } from '../model/index.ts';
import { parseJson } from '../util/json.ts';
import { explainBadRequest } from '../util/scheme-mismatch.ts';
import type { ManagerRequest, ManagerResponse } from './transport.ts';
import { errorReply } from './wire.ts';

/**
 * - `notFound`: the cluster or task does not exist, or was deleted.
 * - `rejected`: Manager itself returned an error. It uses 500 for the caller's mistakes too.
 * - `notSent`: no connection was made, so nothing happened.
 * - `indeterminate`: no response from Manager, or an unreadable one. A write may have been applied.
 */
export type ManagerErrorKind = 'notFound' | 'rejected' | 'notSent' | 'indeterminate';

/** The rejections that callers handle. They are classified before redaction, which could remove the matched text. */
export type RejectionReason =
  | 'nameTaken'
  | 'nodesUnavailable'
  | 'clusterSuspended'
  | 'noSchema'
  | 'noSnapshot'
  | 'noMatchingTables'
  | 'tableMissing'
  | 'credentialsMissing'
  | 'loginRejected'
  | 'methodUnsupported'
  | 'invalidDcMapping'
  | 'malformedRequest';

/** Holds only text that is safe to show. Requests and replies carry tokens, so neither is kept, not even as a cause. */
export class ManagerError extends Error {
  readonly failure: ManagerErrorKind;
  readonly rejectionReason: RejectionReason | undefined;
  /** Manager's own message, or the transport's. */
  readonly detail: string;

  constructor(
    operation: string,
    failure: ManagerErrorKind,
    detail: string,
    rejectionReason?: RejectionReason,
  ) {
    super(`${operation}: ${detail}`);
    this.failure = failure;
    this.rejectionReason = rejectionReason;
    this.detail = detail;
  }
}

export function isManagerError(error: unknown, ...kinds: readonly ManagerErrorKind[]): error is ManagerError {
  return error instanceof ManagerError && kinds.includes(error.failure);
}

/** Manager also answers 404 to a wrong URL, and whenever any query behind a call finds no row. */
const NOT_FOUND = /^get resource: load (cluster|task) "/;
/** For a task that was deleted, Manager answers 500 rather than 404. */
const DELETED = /^task ".*" is deleted$/;

/** Manager's API has no login and no rate limit, so these come from something on the way to it. */
const HINTS: Readonly<Record<number, string>> = {
  401: '; a proxy in front of Manager requires credentials, or rejects those it got',
  403: '; a proxy in front of Manager denies access',
  407: '; the proxy of HTTP_PROXY or HTTPS_PROXY requires credentials',
  429: '; a proxy in front of Manager limits the rate of requests',
};

/** A restore needs every node and a CQL session. Manager returns these errors while a node is starting or down. */
const NODES_UNAVAILABLE =
  /unavailable nodes|verify all nodes availability|create worker: |get client: |get status: /;
/** Before 3.4, Manager notices a missing table only when it reads that table's settings. */
const TABLE_MISSING =
  /is missing in the restored cluster|get tombstone_gc of \S+: not found|^table \S+ not found$/;
/** Without a schema file, a restore before 3.11 turns to the SSTables, and then refuses ScyllaDB's version instead. */
const NO_SCHEMA = /no cql schema file found|schema from sstables: restore into cluster/;
const CREDENTIALS_MISSING = /cluster requires (CQL|alternator|encryption) authentication/;
const LOGIN_REJECTED = /Username and\/or password are incorrect/;
/** Manager checks the cluster when a task is created, and the snapshot's tables only in the run. */
const METHOD_UNSUPPORTED =
  /ensure (native|tablet aware) restore|does not support native restore|any of the allowed methods/;
const INVALID_DC_MAPPING = /No such dc in (source|target) cluster|DC mapping contains duplicates/;
/** ScyllaDB's errors for a keyspace that already exists, or whose replication names an unknown datacenter. */
const SCHEMA_CONFLICT = /^create .*(already exist|Cannot add existing|Unrecognized strategy option)/s;

/** The `keyspace.table` that a `tableMissing` rejection names. */
export const parseMissingTable = (detail: string): string | undefined =>
  /\b(?:table|tombstone_gc of) (\w[\w.-]*\.[\w.:$-]*\w)/.exec(detail)?.[1];

const PERMANENT_FAILURES: Readonly<Partial<Record<RejectionReason, PermanentRestoreFailure>>> = {
  noSnapshot: 'snapshotNotFound',
  noSchema: 'targetMismatch',
  noMatchingTables: 'targetMismatch',
  tableMissing: 'targetMismatch',
  credentialsMissing: 'targetMismatch',
  invalidDcMapping: 'targetMismatch',
  methodUnsupported: 'methodUnsupported',
};

/** Classifies the error of a restore's run or create if it would recur at every retry. */
export function classifyPermanentFailure(cause: string): PermanentRestoreFailure | undefined {
  if (SCHEMA_CONFLICT.test(cause)) return 'targetMismatch';
  const reason = parseRejectionReason(cause);
  return reason && PERMANENT_FAILURES[reason];
}

export function parseRejectionReason(message: string): RejectionReason | undefined {
  if (message.includes('cluster is suspended')) return 'clusterSuspended';
  if (NO_SCHEMA.test(message)) return 'noSchema';
  if (message.includes('no snapshot with tag')) return 'noSnapshot';
  if (message.includes('no data in backup locations match')) return 'noMatchingTables';
  if (TABLE_MISSING.test(message)) return 'tableMissing';
  if (CREDENTIALS_MISSING.test(message)) return 'credentialsMissing';
  if (LOGIN_REJECTED.test(message)) return 'loginRejected';
  if (METHOD_UNSUPPORTED.test(message)) return 'methodUnsupported';
  if (INVALID_DC_MAPPING.test(message)) return 'invalidDcMapping';
  if (NODES_UNAVAILABLE.test(message)) return 'nodesUnavailable';
  // A task's name "is already used", and a cluster's "is already taken".
  if (message.includes('is already ')) return 'nameTaken';
  return message.startsWith('malformed request') ? 'malformedRequest' : undefined;
}

export function classifyResponse(
  method: ManagerRequest['method'],
  { status, body }: ManagerResponse,
): [ManagerErrorKind, string] | undefined {
  if (status < 300) {
    // A sign-in page answers 200 to anything. The shape of a read is checked later.
    if (method === 'GET' || body.trim() === '' || parseJson(body) !== undefined) return undefined;
    return ['indeterminate', "the reply is not Manager's JSON; check --manager-url"];
  }
  const reply = errorReply.safeParse(parseJson(body)).data;
  // A gateway's errors have a message too, but no trace ID. It may have passed the request on, so nothing is certain.
  if (typeof reply?.trace_id !== 'string' || status < 400 || status > 500) {
    const schemeProblem = status === 400 && explainBadRequest(body);
    if (schemeProblem) return ['notSent', `${schemeProblem}; check --manager-url`];
    const hint = HINTS[status] ?? (status < 500 ? '; check --manager-url' : '');
    return [
      'indeterminate',
      `HTTP ${status} without a message from Manager${reply ? ` (${reply.message})` : ''}${hint}`,
    ];
  }
  const { message } = reply;
  return [(status === 404 ? NOT_FOUND : DELETED).test(message) ? 'notFound' : 'rejected', message];
}
