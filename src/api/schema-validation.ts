/** Validates a value against a zod schema, with messages that include the fix, and limits its depth. */
import * as z from 'zod/mini';
import { isRecord, type JsonObject } from '../util/json.ts';
import { findClosestMatch, formatSuggestion, quote } from '../util/text.ts';
import type { FieldPath, FieldProblem } from './names.ts';

type Schema = z.core.$ZodType;

const unwrapOptional = (schema: Schema): Schema =>
  schema instanceof z.ZodMiniOptional ? schema.def.innerType : schema;

export function getSchemaFields(schema: Schema): Readonly<Record<string, Schema>> | undefined {
  const inner = unwrapOptional(schema);
  return inner instanceof z.ZodMiniObject ? inner.shape : undefined;
}

function getItemSchema(schema: Schema): Schema | undefined {
  const inner = unwrapOptional(schema);
  return inner instanceof z.ZodMiniArray ? inner.def.element : undefined;
}

const TYPE_DESCRIPTIONS: Readonly<Record<string, string>> = {
  string: 'text',
  int: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
};

/** Never repeats the value: a token pasted where a Secret reference belongs must not be echoed. */
function formatTypeError(expected: string, input: unknown): string {
  if (input === undefined) return 'is required';
  const scalar = input !== null && typeof input !== 'object';
  let advice = '';
  if (scalar && expected === 'string') advice = '; put the value in quotes';
  else if (scalar && expected === 'array') advice = '; put the value in [brackets]';
  else if (typeof input === 'string' && /^(-?[\d.]+|true|false)$/.test(input)) advice = '; remove the quotes';
  return `must be ${TYPE_DESCRIPTIONS[expected] ?? expected}${advice}`;
}

function formatIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type':
      return formatTypeError(issue.expected, issue.input);
    case 'invalid_union':
      return 'must be a whole number or text';
    case 'invalid_value': {
      const allowedValues = issue.values.filter(Boolean).map(String);
      if (typeof issue.input === 'string')
        return `${quote(issue.input)} is unknown; ${formatSuggestion(issue.input, allowedValues)}`;
      return `${issue.input === undefined ? 'is required' : 'must be text'}; ${formatSuggestion('', allowedValues)}`;
    }
    case 'too_small':
      return typeof issue.input === 'number' ? `must be ${issue.minimum} or more` : 'must not be empty';
    case 'too_big':
      return `must be at most ${issue.maximum}${issue.origin === 'string' ? ' characters long' : ''}`;
    default:
      return undefined;
  }
}

/** At most one problem per field. Unknown fields are not problems here. */
export function validateSchema(schema: Schema, value: unknown, path: FieldPath): FieldProblem[] {
  const result = z.safeParse(schema, value, { error: formatIssue });
  if (result.success) return [];
  const problems = new Map<string, FieldProblem>();
  for (const { path: relativePath, message } of result.error.issues) {
    const key = JSON.stringify(relativePath);
    problems.getOrInsert(key, { path: [...path, ...(relativePath as FieldPath)], message });
  }
  return [...problems.values()];
}

function formatUnknownField(name: string, fields: Readonly<Record<string, Schema>>): string {
  const names = Object.keys(fields);
  if (names.length === 0) return 'unknown field; this takes no fields, so write {}';
  const parents = Object.entries(fields).filter(([, field]) =>
    Object.hasOwn(getSchemaFields(field) ?? {}, name),
  );
  if (parents.length > 0)
    return `unknown field; it belongs under ${parents.map(([parent]) => parent).join(' or ')}`;
  const suggestion = findClosestMatch(name, names);
  return `unknown field; ${suggestion ? `did you mean "${suggestion}"?` : `the fields here are ${names.join(', ')}`}`;
}

export function findUnknownFields(schema: Schema, value: unknown, path: FieldPath): FieldProblem[] {
  const [item, fields] = [getItemSchema(schema), getSchemaFields(schema)];
  if (item && Array.isArray(value)) {
    return value.flatMap((element, index) => findUnknownFields(item, element, [...path, index]));
  }
  if (!fields || !isRecord(value)) return [];
  return Object.entries(value).flatMap(([name, child]) => {
    const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
    if (field) return findUnknownFields(field, child, [...path, name]);
    return { path: [...path, name], message: formatUnknownField(name, fields) };
  });
}

export function findUnlistedFields(
  value: JsonObject,
  known: readonly string[],
  path: readonly string[],
): FieldProblem[] {
  return Object.keys(value)
    .filter((name) => !known.includes(name))
    .map((name) => ({ path: [...path, name], message: `unknown field; ${formatSuggestion(name, known)}` }));
}

/** Drops known fields that are null, as the API server does. Unknown ones stay, to be reported. */
export function removeNullFields(schema: Schema, value: unknown): unknown {
  const [item, fields] = [getItemSchema(schema), getSchemaFields(schema)];
  if (item && Array.isArray(value)) return value.map((element) => removeNullFields(item, element));
  if (!fields || !isRecord(value)) return value;
  const entries = Object.entries(value).flatMap(([name, child]): [string, unknown][] => {
    const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
    if (!field) return [[name, child]];
    return child === null ? [] : [[name, removeNullFields(field, child)]];
  });
  return Object.fromEntries(entries);
}

export function getValueAt(root: unknown, path: FieldPath): unknown {
  return path.reduce<unknown>(
    (value, segment) =>
      typeof value === 'object' && value !== null && Object.hasOwn(value, segment)
        ? (value as Record<string | number, unknown>)[segment]
        : undefined,
    root,
  );
}

/** Empty if the path leads to anything but a record. */
export function getRecordAt(root: unknown, ...path: string[]): JsonObject {
  const value = getValueAt(root, path);
  return isRecord(value) ? value : {};
}

/**
 * The API server stores free-form values that are nested thousands of levels deep, and any recursive function overflows
 * the stack on those. So a spec has a limit, and nothing below the limit is kept. The limit is far deeper than any real
 * spec.
 */
export const MAX_DEPTH = 100;

const isNested = (value: unknown): value is object => typeof value === 'object' && value !== null;

const exceedsDepth = (value: unknown, levels: number): boolean =>
  isNested(value) && (levels === 0 || Object.values(value).some((child) => exceedsDepth(child, levels - 1)));

/** Names each field of the spec that is nested too deeply. */
export function validateDepth(spec: unknown, path: FieldPath): FieldProblem[] {
  return Object.entries(isNested(spec) ? spec : {})
    .filter(([, value]) => exceedsDepth(value, MAX_DEPTH))
    .map(([field]) => ({ path: [...path, field], message: `is nested more than ${MAX_DEPTH} levels deep` }));
}

function truncateToDepth(value: unknown, levels: number): unknown {
  if (!exceedsDepth(value, levels) || !isNested(value)) return value;
  if (levels === 0) return {};
  if (Array.isArray(value)) return value.map((child) => truncateToDepth(child, levels - 1));
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [key, truncateToDepth(child, levels - 1)]),
  );
}

/**
 * Returns `spec` if it is within `MAX_DEPTH`. Otherwise returns a truncated copy that is safe to traverse and still
 * exceeds the limit by one level.
 */
export const limitDepth = <T>(spec: T): T => truncateToDepth(spec, MAX_DEPTH + 1) as T;
