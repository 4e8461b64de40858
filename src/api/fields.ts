/** Building blocks for the one definition of each kind, from which its types, checks and CRD all derive. */
import * as z from 'zod/mini';
import { OBJECT_NAME } from '../util/kube-syntax.ts';
import { fail, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { SECOND } from '../util/time.ts';
import { parseDurationInput } from './values.ts';

/** Merged into a field's OpenAPI schema in the CRD. */
export interface OpenApiExtensions {
  readonly description?: string;
  readonly format?: string;
  readonly 'x-kubernetes-validations'?: readonly { rule: string; message: string }[];
  readonly 'x-kubernetes-list-type'?: 'map';
  readonly 'x-kubernetes-list-map-keys'?: readonly string[];
}

export const OPENAPI_EXTENSIONS = new WeakMap<z.core.$ZodType, OpenApiExtensions>();

/** A required field. `schema` must be the field's own, not one shared with another field. */
export function required<T extends z.core.$ZodType>(
  schema: T,
  description: string,
  extensions?: OpenApiExtensions,
): T {
  OPENAPI_EXTENSIONS.set(schema, { description, ...extensions });
  return schema;
}

export function optional<T extends z.core.$ZodType>(
  schema: T,
  description: string,
  extensions?: OpenApiExtensions,
): z.ZodMiniOptional<T> {
  return required(z.optional(schema), description, extensions);
}

/** CEL rules, each with its message. */
export function buildCelRules(
  ...rules: readonly (readonly [rule: string, message: string])[]
): OpenApiExtensions {
  return { 'x-kubernetes-validations': rules.map(([rule, message]) => ({ rule, message })) };
}

/** Reports the error that `parse` returns. The API server cannot run this check; the webhook and the controller do. */
export function createParseCheck<T>(parse: (value: T) => Result<unknown> | undefined): z.core.$ZodCheck<T> {
  return z.check<T>(({ value, issues }) => {
    const result = parse(value);
    if (result?.ok === false) issues.push({ code: 'custom', message: result.error, input: value });
  });
}

export function createStringSchema(
  parse: (value: string) => Result<unknown> | undefined,
): z.ZodMiniString<string> {
  return z.string().check(createParseCheck(parse));
}

/** Manager reads an empty schedule field as an absent one. */
export function createStringOrEmptySchema(
  parse: (value: string) => Result<unknown>,
): z.ZodMiniString<string> {
  return createStringSchema((value) => (value === '' ? undefined : parse(value)));
}

export function createIntOrStringSchema(
  parse: (value: number | string) => Result<unknown> | undefined,
): z.ZodMiniUnion<readonly [z.ZodMiniNumberFormat, z.ZodMiniString<string>]> {
  return z.union([z.int(), z.string()]).check(createParseCheck(parse));
}

export const createMinIntSchema = (minimum: number): z.ZodMiniNumberFormat =>
  z.int().check(z.minimum(minimum));

export const DATE_TIME = { format: 'date-time' } as const;

const conditionSchema = z.object({
  type: required(z.string(), 'What the condition is about, such as Ready.'),
  status: required(z.enum(['True', 'False', 'Unknown']), 'Whether the condition is true.'),
  reason: required(z.string(), 'The cause, as one CamelCase word.'),
  message: required(z.string(), 'The cause, and what to do about it.'),
  lastTransitionTime: required(z.string(), 'When status last changed.', DATE_TIME),
  observedGeneration: optional(z.int(), 'The generation of the object that the condition describes.'),
});
export type Condition = z.infer<typeof conditionSchema>;

/** The status fields that our sources share. */
export const commonStatusFields = {
  observedGeneration: optional(z.int(), 'The generation of the object that this status describes.'),
  conditions: optional(z.array(conditionSchema), 'The latest observations, one per type.', {
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
  }),
  clusterId: optional(z.string(), 'The ID of the cluster in Manager.'),
  lastHandledReconcileAt: optional(
    z.string(),
    'The last value of the manager-controller.io/reconcile-requested-at annotation that was acted on.',
  ),
};

export function createObjectNameSchema(): z.ZodMiniString<string> {
  return z
    .string()
    .check(
      z.maxLength(253),
      z.regex(OBJECT_NAME, 'must name an object in this namespace: lower-case letters, digits, "-" and "."'),
    );
}

export const clusterRefFields = {
  kind: required(
    z.enum(['ScyllaCluster', 'ManagerCluster', 'ScyllaDBDatacenter', 'ScyllaDBCluster']),
    'The kind of the cluster object.',
  ),
  name: required(createObjectNameSchema(), 'The name of the cluster object, in this namespace.'),
};
export type ClusterRef = z.infer<z.ZodMiniObject<typeof clusterRefFields>>;

function parseSeconds(text: string): Result<number> {
  const duration = parseDurationInput(text);
  return duration.ok && duration.value > 0 && duration.value < SECOND
    ? fail(`${quote(text)} is too short; Manager counts whole seconds`)
    : duration;
}

export const durationSchema = createStringOrEmptySchema(parseSeconds);

export const retryFields = {
  numRetries: optional(z.int(), 'How many times a failed run is retried. 3 if unset.'),
  retryWait: optional(
    durationSchema,
    'The wait before the first retry, such as "10m" (the default). It doubles, up to 3h.',
  ),
};
