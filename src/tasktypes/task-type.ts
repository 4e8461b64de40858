/** What the controller knows about one of Manager's types of task. Everything here is data or a pure function. */
import type * as z from 'zod/mini';
import type { FieldPath } from '../api/names.ts';
import type { ValidationResult } from '../api/rules.ts';
import type { TableKind } from '../model/index.ts';
import type { JsonObject } from '../util/json.ts';
import type { RunDetail, TaskProgress } from './run-progress.ts';

export interface TaskType {
  /** Manager's name for it. */
  readonly name: string;
  /** The first Manager that has the type; undefined if all do. */
  readonly since?: string;
  /** Without one, a ManagerTask cannot be of this type. */
  readonly section?: TaskSection;
  /** The properties that a spec has a field for. */
  readonly properties: readonly TaskProperty[];
  /** What becomes of a task that is no longer declared, unless its spec says otherwise. */
  readonly defaultDeletionPolicy: 'Disable' | 'Delete';
  /**
   * The lock that a run takes: the whole `cluster`, or its `type`, so that a cluster runs one of that type at a time. A
   * run that locks `nothing` may overlap any other, even one that locks the cluster.
   */
  readonly locks: 'cluster' | 'type' | 'nothing';
  /** Whether a run with these properties also excludes runs of the other type. Only one of the two has to say so. */
  readonly excludes?: (properties: JsonObject, otherType: string) => boolean;
  /** When its object is deleted, a run under way is stopped at once. Other types' runs go on through the grace period. */
  readonly stopsWithOwner?: boolean;
  /** Snapshots belong to the task and expire by its retention, so changing or removing it can purge them. */
  readonly ownsSnapshots?: boolean;
  /** Whether a successful run with these properties leaves a new snapshot. */
  readonly takesSnapshot?: (properties: JsonObject) => boolean;
  /** The keys of the properties that determine what a run covers. Their previous values are kept in a label. */
  readonly scopeKeys?: readonly string[];
  /** Only a repair has this: the kinds of table that a successful run repairs on every node of its datacenters. */
  readonly getRepairedKinds?: (properties: JsonObject) => readonly TableKind[];
  /** Whether a repair with these properties goes on from where a failed or paused run left off. */
  readonly isResumable?: (properties: JsonObject) => boolean;
  /** Reads the `progress` of a run, which may be null or of any shape. */
  readonly readProgress?: (wire: unknown) => TaskProgress;
  /** Reads the node and table details from the same `progress`. */
  readonly readDetail?: (wire: unknown) => RunDetail;
  /** Operator 1.17 deleted tasks of this type that its spec did not name, as --prune-unmanaged does. */
  readonly prunable?: boolean;
  /** Manager makes these tasks for itself, so the controller neither shows nor touches them. */
  readonly builtIn?: boolean;
  /** `import` warns about each task whose type has no section, but skips this type silently. */
  readonly ignoredByImport?: boolean;
}

/** The part of a ManagerTask's spec that makes it a task of this type. */
export interface TaskSection {
  /** Its name in the spec. */
  readonly field: string;
  readonly schema: z.ZodMiniOptional<z.ZodMiniObject>;
  /** Rules that span fields. They run even when single fields are wrong, and therefore assume no types. */
  readonly validateValues?: (values: JsonObject, path: FieldPath, validation: ValidationResult) => void;
}

export interface TaskProperty {
  readonly field: string;
  /** Manager's name for it. */
  readonly key: string;
  /** The first Manager that honours this value; undefined if all do. */
  readonly getMinimumVersion?: (value: unknown) => string | undefined;
  readonly toWire?: (value: unknown) => unknown;
  readonly fromWire?: (value: unknown) => unknown;
}

export type PropertyTraits = Omit<TaskProperty, 'field' | 'key'>;

export const requireVersion = (version: string): PropertyTraits => ({ getMinimumVersion: () => version });

/** Returns a property for each field. Manager's key is the field's name in snake_case. */
export function defineProperties<F extends object>(
  fields: F,
  traits: { [K in keyof F]?: PropertyTraits },
): readonly TaskProperty[] {
  return Object.keys(fields).map((field) => ({
    field,
    key: field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    ...traits[field as keyof F],
  }));
}
