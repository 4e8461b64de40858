/** Validates the object of an admission request, and builds the response. */
import { type ApiKind, type ConfigOverrides, findApiKind } from '../../api/api-kind.ts';
import { type FieldProblem, formatFieldProblem } from '../../api/names.ts';
import type { ValidationResult } from '../../api/rules.ts';
import { getValueAt } from '../../api/schema-validation.ts';
import { validateAsKind } from '../../api/validation.ts';
import type { KubeObject } from '../../clientset/types.ts';
import { readMetadataSettings } from '../../model/cluster-settings.ts';
import { getScheduleWarnings } from '../../tasktypes/schedule-rules.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { escapeControlCharacters } from '../../util/text.ts';

export interface AdmissionRequest {
  readonly uid: string;
  readonly operation?: unknown;
  readonly object?: unknown;
  readonly oldObject?: unknown;
}

export interface AdmissionResponse {
  readonly uid: string;
  readonly allowed: boolean;
  readonly status?: { readonly code: number; readonly message: string };
  readonly warnings?: readonly string[];
}

/** Limits the messages that kubectl prints. `validate` lists them all. */
const MAX_LISTED = 20;

/** Not strict: the API server has dealt with unknown fields, and a newer CRD may have more than we know. */
function validateForAdmission(kind: ApiKind, object: JsonObject, time: number): ValidationResult {
  const { errors, warnings } = validateAsKind(kind, object);
  if (errors.length > 0 || !isRecord(object.metadata)) return { errors, warnings };
  const reviewed = object as unknown as KubeObject;
  const member = { kind, object: reviewed, settings: readMetadataSettings(reviewed.metadata) };
  return { errors, warnings: warnings.concat(getScheduleWarnings([member], time)) };
}

/**
 * Returns a key that is stable under list reordering: an entry is identified by its name, and any other item by its
 * value.
 */
function getProblemKey(object: JsonObject, { path, message }: FieldProblem): string {
  const steps = path.map((step, depth) =>
    typeof step === 'number' ? [getValueAt(object, [...path.slice(0, depth + 1), 'name'])] : step,
  );
  return JSON.stringify([steps, message, getValueAt(object, path)]);
}

/**
 * Returns the `problems` that are not in `oldProblems`. Each old problem matches only one new one, so a duplicate of an
 * invalid entry is new.
 */
function findNewProblems(
  object: JsonObject,
  problems: FieldProblem[],
  old: JsonObject,
  oldProblems: FieldProblem[],
): FieldProblem[] {
  const existingCounts = new Map<string, number>();
  for (const problem of oldProblems) {
    const key = getProblemKey(old, problem);
    existingCounts.set(key, (existingCounts.get(key) ?? 0) + 1);
  }
  return problems.filter((problem) => {
    const key = getProblemKey(object, problem);
    const remaining = existingCounts.get(key) ?? 0;
    existingCounts.set(key, remaining - 1);
    return remaining <= 0;
  });
}

function truncateMessages(lines: readonly string[]): string[] {
  const additional = lines.length > MAX_LISTED ? [`and ${lines.length - MAX_LISTED} more`] : [];
  return [...lines.slice(0, MAX_LISTED).map(escapeControlCharacters), ...additional];
}

/** A line that the response already has is not repeated. */
export function withWarnings(response: AdmissionResponse, additional: readonly string[]): AdmissionResponse {
  return {
    ...response,
    warnings: [...new Set([...truncateMessages(additional), ...(response.warnings ?? [])])],
  };
}

/**
 * Decides the response to one admission request. Rejects only the errors that this request introduces, so that a stored
 * error never blocks a finalizer or a rollout.
 */
export function reviewAdmission(
  kinds: readonly ApiKind[],
  request: AdmissionRequest,
  time: number,
  overrides?: ConfigOverrides,
): AdmissionResponse {
  const { uid } = request;
  const deletion = request.operation === 'DELETE';
  const object = deletion ? request.oldObject : request.object;
  const kind = isRecord(object) && findApiKind(kinds, object);
  if (!kind) return { uid, allowed: true, warnings: [] };
  if (isRecord(object.metadata) && kind.isPart?.(object as unknown as KubeObject))
    return { uid, allowed: true, warnings: [] };
  if (deletion)
    return {
      uid,
      allowed: true,
      warnings: truncateMessages(kind.getChangeWarnings(object, undefined, overrides)),
    };
  if (getValueAt(object, ['metadata', 'deletionTimestamp'])) return { uid, allowed: true, warnings: [] };

  const old =
    isRecord(request.oldObject) && request.oldObject.kind === object.kind ? request.oldObject : undefined;
  const [now, before] = [
    validateForAdmission(kind, object, time),
    old && validateForAdmission(kind, old, time),
  ];
  const listNewMessages = (severity: keyof ValidationResult): string[] =>
    findNewProblems(object, now[severity], old ?? {}, before?.[severity] ?? []).map(formatFieldProblem);
  const errors = listNewMessages('errors');
  // `kubectl apply --force` and Flux's `force` answer a 422 by deleting the object, so we refuse with 400.
  if (errors.length > 0)
    return { uid, allowed: false, status: { code: 400, message: truncateMessages(errors).join('\n') } };
  return {
    uid,
    allowed: true,
    warnings: truncateMessages([
      ...(old ? kind.getChangeWarnings(old, object, overrides) : []),
      ...listNewMessages('warnings'),
    ]),
  };
}
