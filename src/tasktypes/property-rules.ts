/** Rules on a task's properties that hold whichever kind declares the task. They assume no types. */
import * as z from 'zod/mini';
import type { FieldPath, FieldProblem } from '../api/names.ts';
import type { ValidationResult } from '../api/rules.ts';
import { type BackupLocation, parseLocation, parseStartDate } from '../api/values.ts';
import { asArray, asString, isRecord, type JsonObject } from '../util/json.ts';
import { quote } from '../util/text.ts';

/** An escaped character, a class such as `[a-z]` or `[!abc]`, or any one character. */
const TOKEN = /\\.|\[(?:!|(?!!))(?:(.)-(.)|(?!.-)(?:\\.|[^\]\\])+)\]|./gsu;

export const splitGlobTokens = (glob: string): string[] => glob.match(TOKEN) ?? [];

/**
 * Splits at the commas outside `{a,b}` and `[a,b]`, which Manager takes for part of a name.
 * Undefined if Manager cannot compile the glob.
 */
export function splitAtCommas(glob: string): string[] | undefined {
  const parts = [];
  let [depth, start] = [0, 0];
  for (const { 0: token, 1: low = '', 2: high = '', index } of glob.matchAll(TOKEN)) {
    if (token === '[' || high < low) return undefined;
    if (token === '{') depth += 1;
    if (token === '}' && depth > 0) depth -= 1;
    if (token !== ',' || depth > 0) continue;
    parts.push(glob.slice(start, index));
    start = index + 1;
  }
  return [...parts, glob.slice(start)];
}

/** Alternations expand exponentially, and the result has to fit in a URL. */
const MAX_OPTIONS = 500;

/** One glob for each option of the first `{a,b}` to close. Undefined if there is none. */
function expandFirstAlternation(glob: string): string[] | undefined {
  let start: number | undefined;
  let end = glob.length;
  for (const { 0: token, index } of glob.matchAll(TOKEN)) {
    if (token === '{') start = index;
    if (token !== '}' || start === undefined) continue;
    end = index;
    break;
  }
  if (start === undefined) return undefined;
  const [head, tail] = [glob.slice(0, start), glob.slice(end + 1)];
  return splitAtCommas(glob.slice(start + 1, end))?.map((option) => head + option + tail);
}

/**
 * Globs of tables that together match what this one does, and have no comma: `app.{a,b}` gives `app.a` and `app.b`.
 * Any other comma matches no table's name, and neither does the `#` that replaces it.
 */
export function expandCommas(glob: string): string[] {
  const expansions = new Set<string>();
  const pending = [glob];
  for (let [next, expansionCount] = [pending.shift(), 0]; next !== undefined; next = pending.shift()) {
    const options = expandFirstAlternation(next);
    if (!options) expansions.add(next.replaceAll(',', '#'));
    else if ((expansionCount += options.length) <= MAX_OPTIONS) pending.push(...options);
    else throw new Error(`the glob ${quote(glob)} has too many choices; use "*" or several globs`);
  }
  // Manager reads a glob without a dot as a keyspace, but not an option without one, as in `{app.a,shop}`.
  return [...expansions].map((item) => (glob.includes('.') && !/[.*]/.test(item) ? `${item}#` : item));
}

function findGlobError(field: string, glob: string): string | undefined {
  if (field === 'keyspace' && glob.startsWith('.')) return `has no keyspace; write ${quote(`*${glob}`)}`;
  return splitAtCommas(glob)
    ? undefined
    : 'is not a glob; brackets hold one range or a set, as in [a-z] or [abc]';
}

function explainEmptyMatch(field: string, glob: string): string | undefined {
  const parts = splitAtCommas(glob) ?? [];
  if (parts.length > 1) {
    const items = parts.slice(0, 4).map((part) => quote(part.trim()));
    return `Manager reads an item as one glob, commas included; write ${items.join(', ')} as separate items`;
  }
  if (glob.trim() === '') return 'it is empty';
  if (field === 'keyspace' && /["']/.test(glob))
    return `Manager matches names without CQL quotes; write ${quote(glob.replaceAll(/["']/g, ''))}`;
  // Manager adds ".*" to a bare keyspace before it trims the item.
  return field === 'keyspace' && /^[^.]*\s$/.test(glob) ? 'it ends in a space' : undefined;
}

function checkFilter(
  field: string,
  globs: readonly string[],
  path: FieldPath,
  validation: ValidationResult,
  allowEmpty: boolean,
): void {
  const { errors, warnings } = validation;
  const isInclusion = (glob: string): boolean => !glob.trimStart().startsWith('!');
  const firstInclusion = globs.findIndex(isInclusion);
  let selectsAny = false;
  for (const [index, glob] of globs.entries()) {
    const buildProblem = (reason: string): FieldProblem => ({
      path: [...path, index],
      message: `${quote(glob)} ${reason}`,
    });
    const [syntaxError, empty] = [findGlobError(field, glob), explainEmptyMatch(field, glob)];
    if (syntaxError) errors.push(buildProblem(syntaxError));
    else if (empty) warnings.push(buildProblem(`matches nothing: ${empty}`));
    else if (index < firstInclusion)
      warnings.push(buildProblem('excludes nothing, since later items win; put it last'));
    // A keyspace's name cannot hold a comma, but nothing forbids one in a datacenter's.
    selectsAny ||= isInclusion(glob) && (!empty || (field === 'dc' && glob.trim() !== ''));
  }
  if (selectsAny || globs.length === 0) return;
  const cause =
    firstInclusion < 0 ? 'exclusions alone match nothing; put "*" first' : 'no item matches anything';
  if (allowEmpty) warnings.push({ path, message: `every run succeeds and does nothing, as ${cause}` });
  else errors.push({ path, message: `Manager would refuse it, as ${cause}` });
}

/**
 * Checks Manager's `keyspace` and `dc` filters. Each item is one glob. Nothing is chosen to begin with, and the last
 * item that matches a name decides. `toWireGlob` converts a glob to the form that is sent to Manager.
 */
export function checkGlobs(
  values: JsonObject,
  path: FieldPath,
  validation: ValidationResult,
  toWireGlob = (glob: string): string => glob,
): void {
  for (const field of ['keyspace', 'dc']) {
    const globs = values[field];
    if (!Array.isArray(globs) || !globs.every((glob) => typeof glob === 'string')) continue;
    const allowEmpty = field === 'keyspace' && values.allowEmpty === true;
    checkFilter(field, globs.map(toWireGlob), [...path, field], validation, allowEmpty);
  }
}

const ipAddress = z.union([z.ipv4(), z.ipv6()]);

export function checkRepairHost(values: JsonObject, path: FieldPath, { errors }: ValidationResult): void {
  const host = asString(values.host);
  // An IPv6 address may end in its zone, as in fe80::1%eth0.
  const [address] = host.split('%');
  if (host === '' || ipAddress.safeParse(address).success) return;
  errors.push({
    path: [...path, 'host'],
    message: `${quote(host)} is not an IP address; Manager takes no host name here`,
  });
}

/** Each location that has the same key as an earlier one. */
function findDuplicateLocations(
  values: JsonObject,
  getKey: (location: BackupLocation) => string,
): { index: number; earlier: string; text: string }[] {
  const locationsByKey = new Map<string, string>();
  return asArray(values.location)
    .map(asString)
    .flatMap((text, index) => {
      const location = parseLocation(text);
      if (!location.ok) return [];
      const earlier = locationsByKey.get(getKey(location.value));
      locationsByKey.set(getKey(location.value), text);
      return earlier === undefined ? [] : { index, earlier, text };
    });
}

/** A datacenter backs up to one location: the last that names it, or else the last that names none. */
export function checkBackupLocations(
  values: JsonObject,
  path: FieldPath,
  { warnings }: ValidationResult,
): void {
  for (const { index, earlier, text } of findDuplicateLocations(values, ({ dc = '' }) => dc)) {
    if (earlier === text) continue;
    warnings.push({
      path: [...path, 'location', index],
      message: `replaces ${quote(earlier)}, which gets no snapshot; a second copy needs a backup of its own`,
    });
  }
}

function checkSnapshotTag(tag: string, path: FieldPath, { errors }: ValidationResult): void {
  const time = tag.replace(/^sm_(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)UTC$/, '$1-$2-$3T$4:$5:$6Z');
  if (time === tag || parseStartDate(time).ok) return;
  errors.push({ path, message: `${quote(tag)} has no valid timestamp; a tag is sm_YYYYMMDDhhmmssUTC` });
}

function checkDcMapping(
  mapping: JsonObject,
  content: unknown,
  path: FieldPath,
  { errors, warnings }: ValidationResult,
): void {
  const targets = Object.values(mapping);
  if (targets.length === 0) return;
  if (content !== 'Tables') {
    const message = "does not apply to the schema, whose keyspaces keep the snapshot's datacenter names";
    warnings.push({ path, message });
  }
  if (content === 'Schema') return;
  if (new Set(targets).size < targets.length) {
    errors.push({
      path,
      message: 'maps two datacenters to one, which Manager refuses; map only one of them',
    });
  } else {
    warnings.push({
      path,
      message: 'leaves out the data of any datacenter of the snapshot that it does not name',
    });
  }
}

/** `values` also has the restore's `content`. */
export function checkRestore(values: JsonObject, path: FieldPath, validation: ValidationResult): void {
  const { content, dcMapping, snapshotTag } = values;
  if (content !== 'Schema') checkGlobs(values, path, validation);
  for (const { index, earlier } of findDuplicateLocations(
    values,
    ({ provider, bucket }) => `${provider}:${bucket}`,
  )) {
    validation.errors.push({
      path: [...path, 'location', index],
      message: `is the same bucket as ${quote(earlier)}; give it once, without a datacenter`,
    });
  }
  checkSnapshotTag(asString(snapshotTag), [...path, 'snapshotTag'], validation);
  if (isRecord(dcMapping)) checkDcMapping(dcMapping, content, [...path, 'dcMapping'], validation);
}
