/**
 * Parses and validates the controller's annotations. Each kind lists the controller annotations that it supports. Any
 * other gets a warning, since its author relies on it.
 */
import type { ObjectMeta } from '../clientset/types.ts';
import { isRecord, type JsonObject } from '../util/json.ts';
import { isObjectName } from '../util/kube-syntax.ts';
import { fail, ok, type Result } from '../util/result.ts';
import { formatSuggestion, quote } from '../util/text.ts';
import { SECOND } from '../util/time.ts';
import { ANNOTATIONS, DELETION_POLICIES, type DeletionPolicy, type FieldProblem } from './names.ts';
import type { ValidationContext } from './rules.ts';
import { parseTimeInput } from './time-input.ts';
import { parseDurationInput } from './values.ts';

export interface AnnotationValues {
  /** An ID in Manager, in lower case. */
  readonly adopt?: string;
  /** The number in `adopt=ID/2`. Each value acts once, so this is how to ask for the same ID again. */
  readonly adoptAttempt?: number;
  readonly paused: boolean;
  readonly deletionPolicy?: DeletionPolicy;
  /** Milliseconds. */
  readonly pollInterval?: number;
  readonly reconcileRequestedAt?: string;
  readonly runRequestedAt?: string;
  /** Digests, separated by commas. */
  readonly confirmPurge?: string;
  readonly cqlCredentialsSecret?: string;
  readonly alternatorCredentialsSecret?: string;
  readonly register: boolean;
  /** Milliseconds since the epoch. */
  readonly suspendUntil?: number;
  /** Milliseconds. Stands for the smallest `gc_grace_seconds` of the cluster's tables. */
  readonly gcGrace?: number;
  /** The cluster's data is disposable. */
  readonly scratch?: boolean;
  /** Suppresses the alert for a cluster without a backup. */
  readonly backups?: 'not-needed';
}

function parseBoolean(text: string): Result<boolean> {
  return /^(true|false)$/i.test(text)
    ? ok(text.toLowerCase() === 'true')
    : fail(`${quote(text)} is neither "true" nor "false"`);
}

const ATTEMPT_SUFFIX = /\/([1-9]\d{0,5})$/;

function parseUuid(text: string): Result<string> {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text)
    ? ok(text.toLowerCase())
    : fail(`${quote(text)} is not an ID; give the UUID that Manager shows for the cluster or task`);
}

function parseDeletionPolicy(text: string): Result<DeletionPolicy> {
  const found = DELETION_POLICIES.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
  return found
    ? ok(found)
    : fail(`${quote(text)} is not a policy; ${formatSuggestion(text, DELETION_POLICIES)}`);
}

export function parseInterval(text: string): Result<number> {
  const duration = parseDurationInput(text);
  return duration.ok && duration.value < SECOND
    ? fail(`${quote(text)} is too short; write "1s" or more`)
    : duration;
}

function parseSecretName(text: string): Result<string> {
  return isObjectName(text) ? ok(text) : fail(`${quote(text)} is not the name of a Secret in this namespace`);
}

/** Rejects relative times: an annotation has no write timestamp, so an offset from now would never elapse. */
function parseInstant(text: string): Result<number> {
  const time = parseTimeInput(text);
  return time.ok && time.value.kind === 'at'
    ? ok(time.value.time)
    : fail(`${quote(text)} is not a date and time; write one such as "2026-03-05T14:00:00Z"`);
}

const parseNotNeeded = (text: string): Result<'not-needed'> =>
  text === 'not-needed'
    ? ok(text)
    : fail(`${quote(text)} is not a valid exemption; write "not-needed", or remove the annotation`);

const parseRequestValue = (text: string): Result<string | undefined> => ok(text || undefined);

/** Invalid values fail safe: an unparsable `paused` counts as true, and an unparsable `deletion-policy` as `Retain`. */
export function readAnnotations(metadata: Pick<ObjectMeta, 'annotations'>): {
  values: AnnotationValues;
  problems: FieldProblem[];
} {
  const problems: FieldProblem[] = [];
  const values: { -readonly [K in keyof AnnotationValues]: AnnotationValues[K] } = {
    paused: false,
    register: true,
  };
  const { annotations } = metadata;
  if (!annotations) return { values, problems };

  const readAnnotation = <K extends keyof AnnotationValues & keyof typeof ANNOTATIONS>(
    name: K,
    parse: (text: string) => Result<AnnotationValues[K]>,
    fallback?: AnnotationValues[K],
  ): void => {
    const text: unknown = annotations[ANNOTATIONS[name]];
    if (text === undefined) return;
    const result = typeof text === 'string' ? parse(text) : fail('must be text; put the value in quotes');
    if (!result.ok)
      problems.push({ path: ['metadata', 'annotations', ANNOTATIONS[name]], message: result.error });
    const value = result.ok ? result.value : fallback;
    if (value !== undefined) values[name] = value;
  };
  readAnnotation('adopt', (text) => parseUuid(text.replace(ATTEMPT_SUFFIX, '')));
  const attempt = values.adopt && ATTEMPT_SUFFIX.exec(annotations[ANNOTATIONS.adopt] ?? '')?.[1];
  if (attempt) values.adoptAttempt = Number(attempt);
  readAnnotation('paused', parseBoolean, true);
  readAnnotation('deletionPolicy', parseDeletionPolicy, 'Retain');
  readAnnotation('pollInterval', parseInterval);
  readAnnotation('reconcileRequestedAt', parseRequestValue);
  readAnnotation('runRequestedAt', parseRequestValue);
  readAnnotation('confirmPurge', parseRequestValue);
  readAnnotation('cqlCredentialsSecret', parseSecretName);
  readAnnotation('alternatorCredentialsSecret', parseSecretName);
  readAnnotation('register', parseBoolean);
  readAnnotation('suspendUntil', parseInstant);
  readAnnotation('gcGrace', parseInterval);
  readAnnotation('scratch', parseBoolean);
  readAnnotation('backups', parseNotNeeded);
  return { values, problems };
}

/** `observed`: scylla-operator 1.18 or later syncs the object. `optedOut`: it has `register: "false"`. */
type ClusterMode = 'observed' | 'optedOut';

interface AnnotationUsage {
  /** The advice shown on a kind that does not support the annotation. */
  readonly advice: string;
  /** The modes in which the annotation is ignored even on kinds that support it. */
  readonly ignoredInModes?: readonly ClusterMode[];
}

/** Every kind supports these, so none lists them. */
type UniversalAnnotation = 'paused' | 'reconcileRequestedAt';
export type KindAnnotation = Exclude<keyof typeof ANNOTATIONS, UniversalAnnotation>;

/** The annotations that every cluster kind supports. */
export const CLUSTER_ANNOTATIONS = [
  'pollInterval',
  'suspendUntil',
  'gcGrace',
  'scratch',
  'backups',
  'confirmPurge',
] as const;

const CLUSTER_OBJECT_ADVICE = 'it belongs on a ManagerCluster or a ManagerClusterConfig';

const ANNOTATION_USAGE: Readonly<Record<KindAnnotation, AnnotationUsage>> = {
  adopt: {
    advice: 'it is for a ManagerCluster or a ManagerClusterConfig or a ManagerTask',
    ignoredInModes: ['observed', 'optedOut'],
  },
  deletionPolicy: {
    advice: 'a ManagerCluster, a ManagerClusterConfig and a ManagerTask have spec.deletionPolicy',
    ignoredInModes: ['observed'],
  },
  pollInterval: { advice: `${CLUSTER_OBJECT_ADVICE}, or on a task or restore of that cluster` },
  runRequestedAt: { advice: 'it is for a ManagerTask or a ManagerRestore or a ManagerDrill' },
  confirmPurge: {
    advice:
      "it belongs on a ManagerTask, a ManagerCluster, a ManagerClusterConfig or the controller's state ConfigMap",
  },
  confirmDeletions: { advice: "it belongs on the controller's state ConfigMap" },
  cqlCredentialsSecret: {
    advice: 'a ManagerCluster and a ManagerClusterConfig have spec.cqlCredentialsSecretRef',
    ignoredInModes: ['optedOut'],
  },
  alternatorCredentialsSecret: {
    advice: 'a ManagerCluster and a ManagerClusterConfig have spec.alternatorCredentialsSecretRef',
    ignoredInModes: ['optedOut'],
  },
  suspendUntil: { advice: CLUSTER_OBJECT_ADVICE, ignoredInModes: ['optedOut'] },
  gcGrace: { advice: 'it is for a ManagerCluster, and a ManagerClusterConfig has spec.gcGrace' },
  scratch: { advice: 'it is for a ManagerCluster, and a ManagerClusterConfig has spec.scratch' },
  backups: { advice: 'it is for a ManagerCluster, and a ManagerClusterConfig has spec.backupsRequired' },
  register: { advice: 'a ManagerClusterConfig has spec.register' },
};

const MODE_DESCRIPTIONS: Readonly<Record<ClusterMode, string>> = {
  observed: 'while scylla-operator 1.18 or later syncs this cluster',
  optedOut: `while ${ANNOTATIONS.register} is "false"`,
};

function getClusterMode(
  supported: readonly KindAnnotation[],
  metadata: JsonObject,
  { operatorInCharge }: ValidationContext,
): ClusterMode | undefined {
  if (operatorInCharge) return 'observed';
  return supported.includes('register') && !readAnnotations(metadata).values.register
    ? 'optedOut'
    : undefined;
}

export function findIneffectiveAnnotations(
  kind: string,
  supported: readonly KindAnnotation[],
  metadata: JsonObject,
  validationContext: ValidationContext,
): FieldProblem[] {
  const { annotations } = metadata;
  if (!isRecord(annotations)) return [];
  const mode = getClusterMode(supported, metadata, validationContext);
  return (Object.keys(ANNOTATION_USAGE) as KindAnnotation[]).flatMap((name) => {
    const key = ANNOTATIONS[name];
    if (annotations[key] === undefined) return [];
    const { advice, ignoredInModes } = ANNOTATION_USAGE[name];
    const path = ['metadata', 'annotations', key];
    if (!supported.includes(name)) return { path, message: `does nothing on a ${kind}; ${advice}` };
    return mode && ignoredInModes?.includes(mode)
      ? { path, message: `does nothing ${MODE_DESCRIPTIONS[mode]}` }
      : [];
  });
}
