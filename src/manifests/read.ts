/** Reads manifests from files, directories and standard input, and validates them strictly. */
import { relative } from 'node:path';
import { type FieldPath, type FieldProblem, formatFieldPath, GROUP } from '../api/names.ts';
import type { ValidationResult } from '../api/rules.ts';
import type { KubeObject } from '../clientset/types.ts';
import { API_KINDS, UNVALIDATED_KINDS, applyManifestDefaults, validateObject } from '../kinds/registry.ts';
import { SCYLLA_CLUSTERS } from '../kinds/scyllacluster/schema.ts';
import { asString, isRecord, type JsonObject } from '../util/json.ts';
import { findClosestMatch } from '../util/text.ts';
import { MAX_OBJECTS, OBJECT_LIMIT_MESSAGE, parseDocuments } from './documents.ts';
import { findDrillProblems } from './drills.ts';
import { OBJECTS_PER_YIELD, yieldToEventLoop } from './event-loop.ts';
import { createPatchFinder, isKustomization, readFiles, type Stdin, STDIN_NAME } from './files.ts';

export interface LocatedProblem {
  /** `note` reports input that was skipped intentionally. */
  readonly severity: 'error' | 'warning' | 'note';
  readonly file: string;
  /** Absent if the file could not be read. */
  readonly line?: number;
  /** Such as `ManagerTask db/daily`. */
  readonly object?: string;
  /** Such as `spec.backups[0].cron`. */
  readonly field?: string;
  readonly message: string;
}

export interface Manifest {
  /** As the API server would store it: with defaults, and a Secret's `stringData` moved into `data`. */
  readonly object: KubeObject;
  /** Such as `ManagerTask db/daily`. */
  readonly label: string;
  readonly file: string;
  readonly getLine: (path: FieldPath) => number;
}

interface ManifestReadResult {
  /** The valid Secrets, Namespaces and objects of supported kinds, in input order. */
  readonly manifests: Manifest[];
  readonly problems: LocatedProblem[];
  /** The number of objects of supported kinds that were validated, including invalid ones. */
  checkedCount: number;
  /** How many objects were of other kinds or skipped, Secrets included. */
  otherCount: number;
}

export function locateProblem(
  { file, label, getLine }: Omit<Manifest, 'object'>,
  severity: LocatedProblem['severity'],
  { path, message }: FieldProblem,
): LocatedProblem {
  return {
    severity,
    file,
    line: getLine(path),
    object: label || undefined,
    field: formatFieldPath(path) || undefined,
    message,
  };
}

/** `file:line: severity: object: field: message`, which editors and CI systems link to the line. */
export function formatLocatedProblem({
  file,
  line,
  severity,
  object,
  field,
  message,
}: LocatedProblem): string {
  return [line ? `${file}:${line}` : file, severity, object, field, message].filter(Boolean).join(': ');
}

function formatObjectLabel({ kind, metadata }: JsonObject): string {
  if (!asString(kind)) return '';
  const { namespace, name, generateName } = isRecord(metadata) ? metadata : {};
  return `${asString(kind)} ${[asString(namespace), asString(name ?? generateName) || '?'].filter(Boolean).join('/')}`;
}

function getSkipReason({ kind, sops }: JsonObject): string | undefined {
  if (isRecord(sops)) return 'is encrypted with SOPS';
  const isUnvalidated = UNVALIDATED_KINDS.some(({ resource }) => resource.kind === kind);
  return isUnvalidated ? 'is of a kind that only scylla-operator validates and applies' : undefined;
}

/** Also matches an object whose kind or group is misspelt, so that it is reported rather than skipped. */
function isSupportedObject({ apiVersion, kind }: JsonObject): boolean {
  const [group = ''] = asString(apiVersion).split('/');
  return (
    API_KINDS.some(({ resource }) => resource.kind === kind) ||
    // The operator has no other kind at this version, so any other is a misspelling.
    apiVersion === SCYLLA_CLUSTERS.apiVersion ||
    findClosestMatch(group, [GROUP]) !== undefined
  );
}

/** A Secret's values are credentials, so its problems name only keys. */
function readSecret({ stringData, ...secret }: JsonObject): {
  object: JsonObject;
  validation: ValidationResult;
} {
  const errors: FieldProblem[] = [];
  if (!isRecord(secret.metadata) || !asString(secret.metadata.name ?? secret.metadata.generateName)) {
    errors.push({ path: ['metadata', 'name'], message: 'is required' });
  }
  const entries = Object.entries({ data: secret.data, stringData }).flatMap(([field, values]) => {
    if (!isRecord(values ?? {})) errors.push({ path: [field], message: 'must be a mapping' });
    return Object.entries(isRecord(values) ? values : {}).map(([key, value]): [string, string] => {
      const path = [field, key];
      if (typeof (value ?? '') !== 'string')
        errors.push({ path, message: 'must be text; put the value in quotes' });
      if (field === 'stringData') return [key, Buffer.from(asString(value)).toString('base64')];
      const encoded = asString(value).replace(/[\r\n]/g, '');
      if (encoded.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(encoded)) {
        errors.push({ path, message: 'is not base64; put plain text under stringData' });
      }
      return [key, encoded];
    });
  });
  return { object: { ...secret, data: Object.fromEntries(entries) }, validation: { errors, warnings: [] } };
}

function collectObject(
  value: unknown,
  file: string,
  getLine: Manifest['getLine'],
  result: ManifestReadResult,
): void {
  if (value === null || value === undefined) return;
  const record = isRecord(value) ? value : {};
  const location = { file, getLine, label: formatObjectLabel(record) };
  const reportProblems = ({ errors, warnings }: ValidationResult): void => {
    const located = errors.map((problem) => locateProblem(location, 'error', problem));
    const all = located.concat(warnings.map((problem) => locateProblem(location, 'warning', problem)));
    for (const problem of all.sort((a, b) => (a.line ?? 0) - (b.line ?? 0))) result.problems.push(problem);
  };

  const skipReason = getSkipReason(record);
  if (skipReason) {
    result.otherCount += 1;
    const message = `${skipReason}, so it is skipped; plan uses the one in Kubernetes`;
    result.problems.push(locateProblem(location, 'note', { path: [], message }));
    return;
  }

  let parsed: { object: JsonObject; validation: ValidationResult };
  if (isSupportedObject(record)) {
    result.checkedCount += 1;
    const object = applyManifestDefaults(record);
    parsed = { object, validation: validateObject(object, { strict: true }) };
  } else if (!asString(record.kind) || record.kind === 'List') {
    // A directory may also contain files such as Helm's values.yaml, so a document without any object field is only a
    // warning.
    const looksLikeObject =
      !isRecord(value) || ['metadata', 'spec', 'items', 'kind'].some((field) => field in record);
    const problem = { path: [], message: 'not a Kubernetes object: it needs a kind, and a List needs items' };
    return reportProblems(
      looksLikeObject ? { errors: [problem], warnings: [] } : { errors: [], warnings: [problem] },
    );
  } else {
    result.otherCount += 1;
    if (record.apiVersion !== 'v1') return;
    if (record.kind === 'Secret') parsed = readSecret(record);
    // A policy may select by namespace labels. The rest of a Namespace is not validated.
    else if (record.kind === 'Namespace' && isRecord(record.metadata))
      parsed = { object: record, validation: { errors: [], warnings: [] } };
    else return;
  }
  reportProblems(parsed.validation);
  if (parsed.validation.errors.length > 0) return;
  result.manifests.push({ ...location, object: parsed.object as unknown as KubeObject });
}

/** The objects in a document: itself, or the items of a list. */
function* iterateItems(
  value: unknown,
  getLine: Manifest['getLine'],
): Generator<[unknown, Manifest['getLine']], void, undefined> {
  const record = isRecord(value) ? value : {};
  const list = asString(record.kind).endsWith('List') && 'items' in record ? (record.items ?? []) : undefined;
  if (!Array.isArray(list) && !Array.isArray(value)) return yield [value, getLine];
  // The API leaves the kind out of the items of some typed lists.
  const kind = asString(record.kind).slice(0, -'List'.length);
  for (const [index, item] of ((list ?? value) as unknown[]).entries()) {
    const typedItem = kind && isRecord(item) ? { apiVersion: record.apiVersion, kind, ...item } : item;
    yield* iterateItems(typedItem, (path) => getLine([...(list ? ['items'] : []), index, ...path]));
  }
}

async function collectFile(
  file: string,
  text: string,
  result: ManifestReadResult,
  signal?: AbortSignal,
): Promise<void> {
  let objectCount = 0;
  for await (const document of parseDocuments(text, signal)) {
    if (!document.ok) {
      result.problems.push({ severity: 'error', file, line: document.line, message: document.error });
      continue;
    }
    // Kustomize allows a kustomization file to omit `kind`.
    const value =
      isKustomization(file) && isRecord(document.value)
        ? { kind: 'Kustomization', ...document.value }
        : document.value;
    const items: [unknown, Manifest['getLine']][] = [];
    for (const item of iterateItems(value, document.getLine)) {
      if (objectCount + items.push(item) > MAX_OBJECTS)
        return void result.problems.push({
          severity: 'error',
          file,
          line: item[1]([]),
          message: OBJECT_LIMIT_MESSAGE,
        });
    }
    for (const [item, getLine] of items) {
      collectObject(item, file, getLine, result);
      objectCount += 1;
      if (objectCount % OBJECTS_PER_YIELD === 0) await yieldToEventLoop(signal);
    }
  }
}

/** Never throws for bad input: a file that cannot be read is a problem like any other. It throws if `signal` aborts. */
export async function readManifests(
  paths: readonly string[],
  stdin: Stdin,
  signal?: AbortSignal,
): Promise<ManifestReadResult> {
  const result: ManifestReadResult = { manifests: [], problems: [], checkedCount: 0, otherCount: 0 };
  const findPatchDirectory = createPatchFinder();
  for await (const { file, text } of readFiles(paths, stdin)) {
    // An abort truncates standard input, which would otherwise be reported as an invalid file.
    signal?.throwIfAborted();
    const directory = file === STDIN_NAME ? undefined : await findPatchDirectory(file);
    if (!text.ok) result.problems.push({ severity: 'error', file, message: text.error });
    else if (directory === undefined) await collectFile(file, text.value, result, signal);
    else {
      result.otherCount += 1;
      const command = `kubectl kustomize ${relative('.', directory) || '.'}`;
      const message = `is a Kustomize patch, so it is skipped; for the patched objects, pipe in the output of "${command}"`;
      result.problems.push({ severity: 'note', file, message });
    }
  }
  const manifestsByLabel = new Map<string, Manifest>();
  for (const manifest of result.manifests.filter(({ object }) => object.metadata.name)) {
    const first = manifestsByLabel.get(manifest.label);
    const message = `is also at ${first?.file}:${first?.getLine([])}; applied together, the later one takes precedence`;
    if (first) result.problems.push(locateProblem(manifest, 'warning', { path: [], message }));
    else manifestsByLabel.set(manifest.label, manifest);
  }
  for (const [manifest, problem] of findDrillProblems(result.manifests))
    result.problems.push(locateProblem(manifest, 'error', problem));
  return result;
}
