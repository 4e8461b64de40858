/**
 * A Kubernetes kind that we validate, in the controller, the webhook and the commands alike. `defineKind` supplies the
 * defaults of the members that a kind may omit.
 */
import type * as z from 'zod/mini';
import type { KubeObject, Resource } from '../clientset/types.ts';
import { findNextActivation, findNextWindowStart, type ScheduleTiming } from '../schedule/activation.ts';
import type { JsonObject } from '../util/json.ts';
import { ZERO_TIME } from '../util/time.ts';
import type { AnnotationValues, KindAnnotation } from './annotations.ts';
import type { OpenApiExtensions } from './fields.ts';
import type { FieldPath, FieldProblem } from './names.ts';
import type { ValidationRules } from './rules.ts';
import { parseDurationInput, parseStartDate } from './values.ts';

/** A column of `kubectl get`. */
export interface PrinterColumn {
  readonly name: string;
  readonly type: string;
  readonly jsonPath: string;
  readonly priority?: number;
}

/** What one of our kinds says about its CustomResourceDefinition. It is plain data: nothing is generated here. */
export interface CrdDetails {
  readonly shortName: string;
  readonly description: string;
  /** The description of the spec as a whole, and the CEL rules across its fields. */
  readonly spec: OpenApiExtensions;
  readonly status: z.core.$ZodType;
  /** Age is added after these. */
  readonly columns: readonly PrinterColumn[];
}

export const buildColumn = (name: string, jsonPath: string, type = 'string'): PrinterColumn => ({
  name,
  type,
  jsonPath,
});

/** Shown only with `-o wide`. */
export const buildWideColumn = (name: string, jsonPath: string): PrinterColumn => ({
  ...buildColumn(name, jsonPath),
  priority: 1,
});

export const buildConditionPath = (type: string, field: string): string =>
  `.status.conditions[?(@.type=="${type}")].${field}`;

export const buildConditionColumn = (type: string): PrinterColumn =>
  buildColumn(type, buildConditionPath(type, 'status'));

/** The schedule of one task, as the object's spec declares it. */
export interface DeclaredSchedule {
  /** The task's type and name in Manager. */
  readonly type: string;
  readonly name: string;
  /** The field path of the schedule in the object. */
  readonly path: FieldPath;
  readonly suspended: boolean;
  /** In Manager's form. Needed only where they decide which runs this one excludes, or how much it repairs. */
  readonly properties?: JsonObject;
  /** The maximum time since the last success, if the spec sets it. */
  readonly maxAge?: { readonly text: string; readonly path: FieldPath };
  readonly schedule: {
    readonly cron?: string;
    readonly timezone?: string;
    readonly interval?: string;
    readonly startDate?: string;
    readonly window?: readonly string[];
  };
}

/** The settings of a cluster's config that decide what a change to the cluster does to its backups. */
export type ConfigOverrides = Partial<Pick<AnnotationValues, 'deletionPolicy' | 'register'>>;

export interface ApiKind<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  readonly scope: 'Namespaced' | 'Cluster';
  /** Undefined if the kind is another project's. Then `spec` describes only the fields that we read. */
  readonly crd: CrdDetails | undefined;
  readonly spec: z.core.$ZodType;
  readonly rules: ValidationRules;
  /** Returns the problem with a `metadata.name` that Kubernetes accepts but this kind does not. */
  readonly validateName?: (name: string) => string | undefined;
  /** The supported annotations, besides `paused` and `reconcile-requested-at`, which every kind must support. */
  readonly annotations: readonly KindAnnotation[];
  /** A manifest's spec with the values that the kind's CRD fills in. It has not been validated yet. */
  withDefaults(spec: JsonObject): JsonObject;
  /**
   * Warnings about a valid change that puts backups at risk. `next` is undefined for a deletion. A stored object
   * may be invalid, so neither has a type.
   */
  getChangeWarnings(old: JsonObject, next: JsonObject | undefined, overrides?: ConfigOverrides): string[];
  /** The immutable field for which the kind's CRD would reject an update from `live` to `updated`, if any. */
  findImmutableChange(live: T, updated: T): FieldProblem | undefined;
  /** Whether the object itself shows that scylla-operator 1.18 or later syncs it. It may be invalid. */
  isOperatorManaged?(object: T): boolean;
  /**
   * Whether another object represents the same database. The operator creates such a child and copies the parent's
   * annotations to it, so the webhook never validates it, and the controller skips it unless another object refers to
   * it.
   */
  isPart?(object: T): boolean;
  /** The schedules in a valid object. */
  getSchedules(object: T): DeclaredSchedule[];
}

/** Returns the entry of `kinds` that matches the `kind` field of an unvalidated object. */
export const findApiKind = (kinds: readonly ApiKind[], { kind }: { kind?: unknown }): ApiKind | undefined =>
  kinds.find(({ resource }) => resource.kind === kind);

/**
 * Converts a declared schedule to the times at which Manager would run it. A start date such as `now+1d` counts from
 * `createdAt`.
 */
export function toTiming(schedule: DeclaredSchedule['schedule'], createdAt: number): ScheduleTiming {
  const { cron = '', timezone = '', window = [] } = schedule;
  const [interval, start] = [
    parseDurationInput(schedule.interval ?? ''),
    parseStartDate(schedule.startDate ?? 'now'),
  ];
  let startDate: number | undefined;
  if (start.ok && start.value.kind === 'at' && start.value.time !== ZERO_TIME) startDate = start.value.time;
  else if (start.ok && start.value.kind === 'relative' && start.value.offset)
    startDate = createdAt + start.value.offset;
  return { cron, timezone, window, startDate, interval: interval.ok ? interval.value : 0 };
}

/** Up to `count` runs of a task that is created at `now`. */
export function computeFirstRuns(timing: ScheduleTiming, now: number, count: number): number[] {
  const startsImmediately = timing.cron === '' && timing.startDate === undefined;
  const anchored = startsImmediately ? { ...timing, startDate: now } : timing;
  const runs: number[] = [];
  let next = startsImmediately
    ? findNextWindowStart(timing.window, timing.timezone, now)
    : findNextActivation(timing, now);
  for (; next !== undefined && runs.length < count; next = findNextActivation(anchored, next))
    runs.push(next);
  return runs;
}
