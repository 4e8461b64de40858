/** The recovery file: what `recovery run` needs to find each cluster's snapshots after Kubernetes and Manager are lost. */
import * as z from 'zod/mini';
import { createMinIntSchema, createStringSchema } from '../../api/fields.ts';
import { type FieldProblem, formatFieldProblem } from '../../api/names.ts';
import { findUnknownFields, removeNullFields, validateSchema } from '../../api/schema-validation.ts';
import { parseLocation } from '../../api/values.ts';
import { parseDocuments } from '../../manifests/documents.ts';
import { readFiles, type Stdin } from '../../manifests/files.ts';
import { compareStrings, formatTruncatedList } from '../../util/format.ts';
import { isRecord } from '../../util/json.ts';

const FORMAT_VERSION = 1;
const MAX_LISTED_PROBLEMS = 10;

export const CLUSTER_ID_PATTERN = '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}';

const restoreSpeedSchema = z.object({
  bytesPerSecond: createMinIntSchema(1),
  /** The drill or restore, and when it ended. Both are only displayed. */
  measuredBy: z.optional(z.string()),
  measuredAt: z.optional(z.string()),
});

const entrySchema = z.object({
  /** The cluster's name in Manager, which also identifies the target. */
  name: z.string().check(z.minLength(1)),
  /** A higher priority is restored first. 0 if unset. */
  priority: z.optional(z.int()),
  /** Newest first. */
  clusterIds: z
    .array(z.string().check(z.regex(new RegExp(`^${CLUSTER_ID_PATTERN}$`, 'i'), 'must be a cluster ID')))
    .check(z.minLength(1)),
  /** If unset or empty, those of the target's backups. */
  buckets: z.optional(z.array(createStringSchema(parseLocation))),
  /** The node count of each. */
  datacenters: z.optional(z.array(z.object({ name: z.string(), nodes: createMinIntSchema(1) }))),
  /** In bytes, with all replicas. */
  size: z.optional(createMinIntSchema(0)),
  restoreSpeed: z.optional(restoreSpeedSchema),
});

/** A stored format: every later release must read it. */
const fileSchema = z.object({ version: z.literal(FORMAT_VERSION), clusters: z.array(entrySchema) });

export type RestoreSpeed = z.infer<typeof restoreSpeedSchema>;
export type RecoveryEntry = z.infer<typeof entrySchema>;
export type RecoveryFile = z.infer<typeof fileSchema>;

/** The entries of an export, and what it could not read. */
export interface ExportResult {
  readonly entries: readonly RecoveryEntry[];
  readonly warnings: readonly string[];
  /** Each means that a cluster or a cluster ID may be missing from `entries`. */
  readonly errors: readonly string[];
}

/** Takes the priorities from the entries of the same name in `previousEntries`. */
export function buildRecoveryFile(
  entries: readonly RecoveryEntry[],
  previousEntries: readonly RecoveryEntry[],
): RecoveryFile {
  const priorities = new Map(previousEntries.map(({ name, priority }) => [name, priority]));
  const clusters = entries
    .toSorted((a, b) => compareStrings(a.name, b.name))
    .map(({ name, ...fields }) => ({ name, priority: priorities.get(name) ?? 0, ...fields }));
  return { version: FORMAT_VERSION, clusters };
}

/** `datacenterNames` has one item for each node. */
export function countNodesByDatacenter(datacenterNames: readonly string[]): RecoveryEntry['datacenters'] {
  return [...Map.groupBy(datacenterNames.toSorted(compareStrings), (name) => name)].map(([name, nodes]) => ({
    name,
    nodes: nodes.length,
  }));
}

function validateFile(value: unknown): FieldProblem[] {
  if (!isRecord(value) || !('version' in value || 'clusters' in value))
    return [{ path: [], message: 'it is not a recovery file, as "recovery export" prints one' }];
  if (typeof value.version === 'number' && value.version > FORMAT_VERSION) {
    const message = `${value.version} needs a newer release; this one reads version ${FORMAT_VERSION}`;
    return [{ path: ['version'], message }];
  }
  if (value.version !== FORMAT_VERSION)
    return [{ path: ['version'], message: `must be the number ${FORMAT_VERSION}` }];
  return [...findUnknownFields(fileSchema, value, []), ...validateSchema(fileSchema, value, [])];
}

/** Reads `path`, or `stdin` for `-`. Throws an error that names the line and the field of each problem. */
export async function readRecoveryFile(
  path: string,
  stdin: Stdin,
  signal: AbortSignal,
): Promise<RecoveryEntry[]> {
  const [input, extraInput] = await Array.fromAsync(readFiles([path], stdin));
  if (!input || extraInput) throw new Error(`${path}: it is a directory; give one recovery file`);
  const { file, text } = input;
  if (!text.ok) throw new Error(`${file}: ${text.error}`);

  const entries: RecoveryEntry[][] = [];
  // Each document is a complete file, so that the exports of several installations can be concatenated.
  for await (const document of parseDocuments(text.value, signal)) {
    if (!document.ok) throw new Error(`${file}:${document.line}: ${document.error}`);
    if (document.value === null) continue;
    const value = removeNullFields(fileSchema, document.value);
    const problems = validateFile(value).map(
      (problem) => `${file}:${document.getLine(problem.path)}: ${formatFieldProblem(problem)}`,
    );
    if (problems.length > 0) throw new Error(formatTruncatedList(problems, MAX_LISTED_PROBLEMS, '; '));
    entries.push(fileSchema.parse(value).clusters);
  }
  if (entries.flat().length === 0) throw new Error(`${file}: it lists no cluster`);
  return entries.flat().map((entry) => ({
    ...entry,
    clusterIds: [...new Set(entry.clusterIds.map((id) => id.toLowerCase()))],
  }));
}
