/** Validation and helpers shared by the translation of every kind. */
import { type AnnotationValues, readAnnotations } from '../../api/annotations.ts';
import type { ApiKind } from '../../api/api-kind.ts';
import { ANNOTATIONS, type FieldProblem, formatFieldProblem } from '../../api/names.ts';
import type { ValidationContext } from '../../api/rules.ts';
import { toInternalProblem, validateAsKind } from '../../api/validation.ts';
import { parseDurationInput } from '../../api/values.ts';
import type { KubeObject } from '../../clientset/types.ts';
import type { ClusterSettings } from '../../model/cluster-settings.ts';
import {
  type ManagerDuration,
  type Owner,
  type OwnerRef,
  type Resolved,
  ZERO_DURATION,
} from '../../model/index.ts';
import type { Result } from '../../util/result.ts';
import { formatDuration, SECOND } from '../../util/time.ts';

/** An object of a source kind. Only its `SourceKind` knows what its spec and status hold. */
export interface SourceObject extends KubeObject {
  readonly kind: string;
  readonly spec?: object;
  readonly status?: object;
}

/** Manager's API has no default for retries, so this is sctool's default. */
export const DEFAULT_RETRIES = 3;

export interface ValidatedSource {
  readonly owner: Owner;
  readonly annotations: AnnotationValues;
  /** A cluster or task with an error is not written to Manager. */
  readonly errors: readonly FieldProblem[];
  readonly warnings: readonly FieldProblem[];
}

/** A cluster's object, with the settings that its annotations, spec and config declare together. */
export interface ValidatedCluster extends Omit<ValidatedSource, 'annotations'> {
  readonly settings: ClusterSettings;
}

export function getOwnerRef({ kind, metadata: { namespace = '', name, uid = '' } }: SourceObject): OwnerRef {
  return { kind, namespace, name, uid };
}

/** An invalid value of these annotations cannot cause a wrong write, so it is only a warning. */
const NON_BLOCKING_ANNOTATIONS: readonly unknown[] = [ANNOTATIONS.pollInterval, ANNOTATIONS.backups];
const isNonBlocking = ({ path }: FieldProblem): boolean => NON_BLOCKING_ANNOTATIONS.includes(path.at(-1));

export function validateSource(
  kind: ApiKind,
  object: SourceObject,
  validationContext?: ValidationContext,
): ValidatedSource {
  const { creationTimestamp = '', deletionTimestamp } = object.metadata;
  const annotations = readAnnotations(object.metadata).values;
  const { errors, warnings } = validateAsKind(kind, object, validationContext);
  return {
    owner: {
      ...getOwnerRef(object),
      createdAt: Date.parse(creationTimestamp) || 0,
      paused: annotations.paused || deletionTimestamp !== undefined,
      ...(annotations.scratch && { scratch: true }),
    },
    annotations,
    errors: errors.filter((problem) => !isNonBlocking(problem)),
    warnings: [...errors.filter(isNonBlocking), ...warnings],
  };
}

export const withInternalError = <T extends Pick<ValidatedSource, 'errors'>>(
  validated: T,
  error: unknown,
): T => ({
  ...validated,
  errors: [...validated.errors, toInternalProblem(error)],
});

export const createResolved = <T>(value: T): Resolved<T> => ({ known: true, value });

export function createInvalidSpec(problems: readonly FieldProblem[]): Resolved<never> {
  return { known: false, reason: 'InvalidSpec', message: problems.map(formatFieldProblem).join('; ') };
}

/**
 * Resolves the `suspend-until` annotation, which every cluster kind accepts, even if the rest of the object is invalid.
 */
export function resolveSuspendUntil({ settings, errors }: ValidatedCluster): Resolved<number> | undefined {
  if (settings.error) return { known: false, ...settings.error };
  const problems = errors.filter(({ path }) => path.at(-1) === ANNOTATIONS.suspendUntil);
  if (problems.length > 0) return createInvalidSpec(problems);
  return settings.suspendUntil === undefined ? undefined : createResolved(settings.suspendUntil);
}

/** Unwraps the parse result of text that has passed validation. */
export function unwrapValidated<T>(result: Result<T>): T {
  if (!result.ok) throw new Error(`a value was not validated: ${result.error}`);
  return result.value;
}

/** Parses a duration field of our kinds, truncated to whole seconds as Manager stores it. */
export function toManagerDuration(text: string | undefined): ManagerDuration {
  const ms = text ? Math.floor(unwrapValidated(parseDurationInput(text)) / SECOND) * SECOND : 0;
  return ms > 0 ? { text: formatDuration(ms), ms } : ZERO_DURATION;
}
