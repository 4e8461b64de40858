/** The single validation entry point for the controller, the webhook and the commands. */
import type { KubeObject } from '../clientset/types.ts';
import { isRecord, type JsonObject } from '../util/json.ts';
import {
  isDnsLabel,
  isLabelKey,
  isLabelValue,
  isObjectName,
  LABEL_KEY_RULE,
  LABEL_VALUE_RULE,
} from '../util/kube-syntax.ts';
import { findClosestMatch, getErrorMessage, quote } from '../util/text.ts';
import { findIneffectiveAnnotations, readAnnotations } from './annotations.ts';
import type { ApiKind } from './api-kind.ts';
import { ANNOTATIONS, CHILD_METADATA, type FieldProblem, GROUP } from './names.ts';
import type { ValidationContext, ValidationResult } from './rules.ts';
import {
  findUnknownFields,
  findUnlistedFields,
  getSchemaFields,
  validateDepth,
  validateSchema,
} from './schema-validation.ts';

const METADATA_FIELDS = (
  'name generateName namespace labels annotations uid resourceVersion generation creationTimestamp ' +
  'deletionTimestamp deletionGracePeriodSeconds finalizers ownerReferences managedFields selfLink'
).split(' ');
const NOT_STRING_MESSAGE = 'must be text; put the value in quotes';

export function findMisspelledAnnotations(annotations: JsonObject): FieldProblem[] {
  const known: readonly string[] = Object.values(ANNOTATIONS);
  const names = known.map((key) => key.slice(GROUP.length + 1));
  return Object.keys(annotations).flatMap((key) => {
    const [prefix = '', name = ''] = key.split('/');
    if (known.includes(key) || Object.values<string>(CHILD_METADATA).includes(key)) return [];
    const suggestion = findClosestMatch(name, names);
    // A prefix that only resembles `GROUP` may belong to another project, unless the name also resembles a known
    // annotation.
    if (prefix !== GROUP && !(suggestion && findClosestMatch(prefix, [GROUP]))) return [];
    const advice = suggestion
      ? `did you mean "${GROUP}/${suggestion}"?`
      : `the known annotations are ${names.join(', ')}`;
    return { path: ['metadata', 'annotations', key], message: `unknown annotation; ${advice}` };
  });
}

function validateName(metadata: JsonObject, field: 'name' | 'namespace'): string | undefined {
  const value = metadata[field] ?? '';
  if (typeof value !== 'string') return NOT_STRING_MESSAGE;
  if (value === '') return field === 'name' && !metadata.generateName ? 'is required' : undefined;
  if (!isObjectName(value))
    return `${quote(value)} is not a Kubernetes name; use lower-case letters, digits and "-"`;
  if (field === 'name' || isDnsLabel(value)) return undefined;
  return `${quote(value)} is not a namespace; use at most 63 characters, and no "."`;
}

function validateMetadataEntry(
  field: 'labels' | 'annotations',
  key: string,
  value: unknown,
): string | undefined {
  // `readAnnotations` and `findMisspelledAnnotations` validate the annotations under `GROUP`.
  if (field === 'annotations' && key.startsWith(`${GROUP}/`)) return undefined;
  if (!isLabelKey(field === 'labels' ? key : key.toLowerCase())) return `is not a key: use ${LABEL_KEY_RULE}`;
  const text = value ?? '';
  if (typeof text !== 'string') return NOT_STRING_MESSAGE;
  return field === 'annotations' || isLabelValue(text) ? undefined : `must be ${LABEL_VALUE_RULE}`;
}

/** Checks a manifest's metadata, as the API server would. */
function validateMetadata(metadata: JsonObject): FieldProblem[] {
  const problems = findUnlistedFields(metadata, METADATA_FIELDS, ['metadata']);
  const addProblem = (message: string | undefined, ...path: string[]): void => {
    if (message) problems.push({ path: ['metadata', ...path], message });
  };
  for (const field of ['name', 'namespace'] as const) addProblem(validateName(metadata, field), field);
  for (const field of ['labels', 'annotations'] as const) {
    const values = metadata[field] ?? {};
    if (!isRecord(values)) addProblem('must be a mapping', field);
    else
      for (const [key, value] of Object.entries(values))
        addProblem(validateMetadataEntry(field, key, value), field, key);
  }
  const { annotations } = metadata;
  return isRecord(annotations) ? problems.concat(findMisspelledAnnotations(annotations)) : problems;
}

const ROOT_FIELDS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];

function findMisspelledFields(kind: ApiKind, spec: unknown): FieldProblem[] {
  const problems = findUnknownFields(kind.spec, spec, ['spec']);
  if (kind.crd) return problems;
  // Another project's spec has fields outside our schema, so at the top level only near matches of known fields are
  // reported.
  const knownFields = Object.keys(getSchemaFields(kind.spec) ?? {});
  return problems.filter(({ path }) => path.length > 2 || findClosestMatch(String(path[1]), knownFields));
}

/** Converts an exception thrown while processing an object. The path is empty, since the field is unknown. */
export const toInternalProblem = (error: unknown): FieldProblem => ({
  path: [],
  message: `the controller cannot process this object: ${getErrorMessage(error)}`,
});

/**
 * Every problem of an object as the API server would store it. A newer CRD may have added fields, so unknown ones
 * are tolerated unless `strict`, and an unknown annotation of ours is then only a warning.
 */
export function validateAsKind(
  kind: ApiKind,
  object: Partial<Record<'apiVersion' | 'metadata' | 'spec', unknown>>,
  { strict = false, operatorInCharge }: { strict?: boolean } & ValidationContext = {},
): ValidationResult {
  const { resource } = kind;
  const metadata: JsonObject = isRecord(object.metadata) ? object.metadata : {};
  // Our CRDs require `spec`. For other projects' kinds, a missing `spec` counts as empty.
  const spec = object.spec ?? (kind.crd ? undefined : {});
  const depthProblems = validateDepth(spec, ['spec']);
  if (depthProblems.length > 0) return { errors: depthProblems, warnings: [] };
  const validationContext = {
    operatorInCharge: operatorInCharge ?? (kind.isOperatorManaged?.(object as KubeObject) || undefined),
  };
  const validation: ValidationResult = {
    errors: readAnnotations(metadata).problems.concat(validateSchema(kind.spec, spec, ['spec'])),
    warnings: findIneffectiveAnnotations(resource.kind, kind.annotations, metadata, validationContext),
  };
  const nameProblem = typeof metadata.name === 'string' && kind.validateName?.(metadata.name);
  if (nameProblem) validation.errors.push({ path: ['metadata', 'name'], message: nameProblem });
  const namespace = typeof metadata.namespace === 'string' ? metadata.namespace : undefined;
  try {
    if (isRecord(spec)) kind.rules(spec, validation, namespace, validationContext);
  } catch (error) {
    validation.errors.push(toInternalProblem(error));
  }
  if (!strict) {
    const misspelled = isRecord(metadata.annotations) ? findMisspelledAnnotations(metadata.annotations) : [];
    return { errors: validation.errors, warnings: validation.warnings.concat(misspelled) };
  }

  const version =
    object.apiVersion === resource.apiVersion
      ? []
      : [{ path: ['apiVersion'], message: `must be "${resource.apiVersion}" for a ${resource.kind}` }];
  const strictProblems = [
    findUnlistedFields(object, ROOT_FIELDS, []),
    validateMetadata(metadata),
    findMisspelledFields(kind, spec),
  ];
  return { errors: [version, ...strictProblems, validation.errors].flat(), warnings: validation.warnings };
}
