/**
 * The spec and status schemas of a ManagerPolicy, and the placeholders `{namespace}` and `{cluster}` in the locations
 * of a template.
 */
import * as z from 'zod/mini';
import {
  commonStatusFields,
  createMinIntSchema,
  createParseCheck,
  createStringSchema,
  OPENAPI_EXTENSIONS,
  optional,
  required,
} from '../../api/fields.ts';
import { API_VERSION, isUuidLike, UUID_NAME_MESSAGE } from '../../api/names.ts';
import { getSchemaFields } from '../../api/schema-validation.ts';
import { parseLocation } from '../../api/values.ts';
import type { TierCounts, TierName } from '../../backup/tiers.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { LOCATIONS_DESCRIPTION } from '../../tasktypes/common-properties.ts';
import { SECTION_CEL, SECTIONS, sectionSchemas } from '../../tasktypes/properties.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { isDnsLabel } from '../../util/kube-syntax.ts';
import { fail, type Result } from '../../util/result.ts';
import { quote } from '../../util/text.ts';
import { managerTaskSpec, type ManagerTaskSpec } from '../managertask/schema.ts';

interface PlaceholderValues {
  readonly namespace: string;
  readonly name: string;
}

/**
 * Kubernetes names use only characters that are valid in bucket names, so a template can be validated with these
 * values.
 */
export const EXAMPLE_NAMES: PlaceholderValues = { namespace: 'namespace', name: 'cluster' };

const expandPlaceholders = (location: string, { namespace, name }: PlaceholderValues): string =>
  location.replaceAll('{namespace}', namespace).replaceAll('{cluster}', name);

function checkLocationTemplate(location: string): Result<unknown> {
  const example = expandPlaceholders(location, EXAMPLE_NAMES);
  if (!/[{}]/.test(example)) return parseLocation(example);
  return fail(`${quote(location)} has an unknown placeholder; there are {namespace} and {cluster}`);
}

/** The template need not be valid. */
export function expandTemplate<T extends JsonObject>(template: T, names: PlaceholderValues): T {
  const sections = SECTIONS.flatMap(({ field }): [string, JsonObject][] => {
    const section = template[field];
    if (!isRecord(section) || !Array.isArray(section.location)) return [];
    const location = section.location.map((item: unknown) =>
      typeof item === 'string' ? expandPlaceholders(item, names) : item,
    );
    return [[field, { ...section, location }]];
  });
  return { ...template, ...Object.fromEntries(sections) };
}

/** The API server refuses CEL rules on a list without a limit. */
const MAX_TEMPLATES = 32;

const labelSelector = z.object({
  matchLabels: optional(z.record(z.string(), z.string()), 'Labels that must all have these values.'),
  matchExpressions: optional(
    z.array(
      z.object({
        key: required(z.string(), 'The label.'),
        operator: required(z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']), 'How the label is tested.'),
        values: optional(z.array(z.string()), 'For In and NotIn, the values.'),
      }),
    ),
    'Label requirements that must all match.',
  ),
});

/** A ManagerTask's section, except that its locations may hold placeholders. */
function withPlaceholders(section: z.core.$ZodType): z.core.$ZodType {
  const fields = getSchemaFields(section);
  if (!fields?.location) return section;
  const location = required(
    z.array(createStringSchema(checkLocationTemplate)).check(z.minLength(1)),
    `${LOCATIONS_DESCRIPTION} {namespace} and {cluster} stand for the names of each selected cluster.`,
  );
  return optional(z.object({ ...fields, location }), OPENAPI_EXTENSIONS.get(section)?.description ?? '');
}

function checkName(name: string): Result<never> | undefined {
  if (isUuidLike(name)) return fail(UUID_NAME_MESSAGE);
  if (isDnsLabel(name)) return undefined;
  return fail(`${quote(name)} cannot be part of an object's name; use lower-case letters, digits and "-"`);
}

/** Ten years of days or weeks, and a century of months or years. */
export const MAX_TIER_COUNTS = { daily: 3660, weekly: 530, monthly: 1200, yearly: 100 } as const;

const createCountSchema = (tier: TierName, minimum: number): z.ZodMiniNumberFormat =>
  createMinIntSchema(minimum).check(z.maximum(MAX_TIER_COUNTS[tier]));

export const tiersSchema = z.object({
  daily: required(createCountSchema('daily', 1), 'How many snapshots to keep of the days of no other tier.'),
  weekly: optional(
    createCountSchema('weekly', 0),
    'How many weekly snapshots to keep: of days 8, 15, 22 and 29, or of Sundays without monthly and yearly.',
  ),
  monthly: optional(createCountSchema('monthly', 0), 'How many snapshots to keep of the 1st of a month.'),
  yearly: optional(createCountSchema('yearly', 0), 'How many snapshots to keep of 1 January.'),
});

const { clusterRef, name, ...taskFields } = managerTaskSpec.shape;

const template = z.object({
  name: required(
    z.string().check(z.maxLength(63), createParseCheck(checkName)),
    "The task's name in Manager. Under another name it is another task.",
  ),
  ...taskFields,
  ...Object.fromEntries(
    Object.entries(sectionSchemas).map(([field, section]) => [field, withPlaceholders(section)]),
  ),
  tiers: optional(
    tiersSchema,
    'For a backup, its retention by day, week, month and year. The cron then gives only the time of day.',
  ),
});

export const managerPolicySpec = z.object({
  namespaceSelector: optional(
    labelSelector,
    'The namespaces in which clusters are selected, by their labels. All if unset.',
  ),
  clusterSelector: optional(
    labelSelector,
    'The clusters to select, of any kind, by their labels. All if unset.',
  ),
  tasks: required(
    z
      .array(required(template, "A ManagerTask's spec, without clusterRef.", SECTION_CEL))
      .check(z.minLength(1), z.maxLength(MAX_TEMPLATES)),
    `From 1 to ${MAX_TEMPLATES} templates. Each selected cluster gets one ManagerTask for each.`,
    { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] },
  ),
});

const { clusterId, ...sharedStatus } = commonStatusFields;

export const managerPolicyStatusSchema = z.object({
  ...sharedStatus,
  selected: optional(z.int(), 'How many clusters the policy selects.'),
  ready: optional(z.int(), 'How many of them have all its tasks in Manager.'),
  healthy: optional(
    z.int(),
    'How many of them have all its tasks succeeding on time. Each task has to have run once.',
  ),
  worst: optional(
    z.array(
      z.object({
        cluster: required(z.string(), 'The kind, namespace and name of the cluster.'),
        task: optional(z.string(), 'The ManagerTask that has the problem.'),
        reason: required(z.string(), 'The problem, as one CamelCase word.'),
        message: required(z.string(), 'The problem, and what to do about it.'),
      }),
    ),
    'Up to five clusters that have a problem, the most severe first.',
  ),
});

export type LabelSelector = z.infer<typeof labelSelector>;
export type TaskTemplate = Omit<ManagerTaskSpec, 'clusterRef'> & {
  readonly name: string;
  readonly tiers?: TierCounts;
};
export type ManagerPolicyStatus = z.infer<typeof managerPolicyStatusSchema>;

export interface ManagerPolicy extends KubeObject {
  readonly spec: {
    readonly namespaceSelector?: LabelSelector;
    readonly clusterSelector?: LabelSelector;
    readonly tasks: readonly TaskTemplate[];
  };
  readonly status?: ManagerPolicyStatus;
}

export const MANAGER_POLICIES: Resource<ManagerPolicy> = {
  apiVersion: API_VERSION,
  kind: 'ManagerPolicy',
  plural: 'managerpolicies',
};
