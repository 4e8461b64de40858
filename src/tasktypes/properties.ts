/** Converts task properties between a spec's form and Manager's, and lists the sections of a ManagerTask. */
import { buildCelRules, type OpenApiExtensions } from '../api/fields.ts';
import type { JsonObject } from '../util/json.ts';
import { getTaskType, type KnownTaskType, TASK_TYPES, type TaskTypeName } from './lookup.ts';
import type { TaskSection } from './task-type.ts';

/** Manager's form of a validated section. It adds no default, and ignores fields that are not properties. */
export function toProperties(type: TaskTypeName, values: JsonObject): Record<string, unknown> {
  const wire: Record<string, unknown> = {};
  for (const { field, key, toWire } of getTaskType(type).properties) {
    const value = values[field];
    if (value !== undefined) wire[key] = toWire ? toWire(value) : value;
  }
  return wire;
}

/** The properties of one step of a restore. Manager refuses `keyspace` and most methods for a schema. */
export function buildRestoreProperties(spec: JsonObject, step: 'Schema' | 'Tables'): Record<string, unknown> {
  const { keyspace, method, ...shared } = spec;
  const values = step === 'Schema' ? { ...shared, restoreSchema: true } : { ...spec, restoreTables: true };
  return toProperties('restore', values);
}

/**
 * The inverse of `toProperties`, with unknown keys in `extra`. A known key that is null is left out: Manager reads
 * it as absent, and Kubernetes would not store it.
 */
export function fromProperties(
  type: TaskTypeName,
  wire: JsonObject,
): { values: Record<string, unknown>; extra: Record<string, unknown> } {
  const values: Record<string, unknown> = {};
  for (const { field, key, fromWire } of getTaskType(type).properties) {
    const value = wire[key] ?? undefined;
    if (value !== undefined) values[field] = fromWire ? fromWire(value) : value;
  }
  const unknown = Object.entries(wire).filter(
    ([name]) => !getTaskType(type).properties.some(({ key }) => key === name),
  );
  return { values, extra: Object.fromEntries(unknown) };
}

/** The given fields that an old Manager would ignore or refuse, each with the first version that honours it. */
export function getVersionRequirements(
  type: TaskTypeName,
  values: JsonObject,
): { field: string; since: string }[] {
  return getTaskType(type).properties.flatMap(({ field, getMinimumVersion }) => {
    const version = values[field] === undefined ? undefined : getMinimumVersion?.(values[field]);
    return version ? [{ field, since: version }] : [];
  });
}

type WithSection = Extract<KnownTaskType, { section: TaskSection }>;
type SectionField = WithSection['section']['field'];

export interface ListedSection extends TaskSection {
  readonly type: WithSection['name'];
  readonly field: SectionField;
}

/** The sections of a ManagerTask, of which it has exactly one. Each type of task that has a section adds it here. */
export const SECTIONS = TASK_TYPES.flatMap(({ name, section }) =>
  section ? [{ ...section, type: name }] : [],
) as readonly ListedSection[];

/** To be spread into the schema of the spec. */
export const sectionSchemas = Object.fromEntries(SECTIONS.map(({ field, schema }) => [field, schema])) as {
  [T in WithSection as T['section']['field']]: T['section']['schema'];
};

const FIELDS = SECTIONS.map(({ field }) => field);

/** For messages, as in "a, b and c". */
export const SECTION_NAMES = `${FIELDS.slice(0, -1).join(', ')} and ${FIELDS.at(-1)}`;

export const SECTION_CEL: OpenApiExtensions = buildCelRules(
  [
    `[${FIELDS.map((field) => `has(self.${field})`).join(', ')}].exists_one(given, given)`,
    `needs exactly one of ${SECTION_NAMES}`,
  ],
  [
    // There is exactly one section, so if none of the others came or went, neither did the last.
    FIELDS.slice(0, -1)
      .map((field) => `has(self.${field}) == has(oldSelf.${field})`)
      .join(' && '),
    'the type of a task cannot be changed; create another ManagerTask',
  ],
);

/** The CRD guarantees one section; a spec without any throws. */
export function getTaskSection(spec: { readonly [F in SectionField]?: JsonObject }): ListedSection & {
  readonly values: JsonObject;
} {
  for (const section of SECTIONS) {
    const values = spec[section.field];
    if (values) return { ...section, values };
  }
  throw new Error(`a ManagerTask needs one of ${SECTION_NAMES}`);
}
