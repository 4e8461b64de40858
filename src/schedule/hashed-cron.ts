/**
 * `H` in a cron, as in Jenkins: a value that is picked by a hash of some names, so that many tasks with one cron do
 * not all start at once. Manager does not know `H`, so it is replaced before anything else reads the cron.
 */
import { hash } from 'node:crypto';
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import {
  CRON_FIELD_BOUNDS,
  type CronFieldBounds,
  hasZonePrefix,
  parseCron,
  parseCronField,
  parseFieldValue,
  splitFields,
} from './cron.ts';

/** A whole number for each field, counted from 0 for the second to 5 for the day of the week. */
type FieldHasher = (field: number) => number;

const [DAY_OF_MONTH, MONTH] = [3, 4];
/** Every month has this day. */
const LAST_SAFE_DAY = 28;
const HASHED_TERM = /^H(?:\((\w+)-(\w+)\))?(?:\/(\d+))?$/;

export const hasHash = (cron: string): boolean => /(^|[\s,])H/.test(cron);

function replaceTerm(term: string, bounds: CronFieldBounds, hash: number): Result<string> {
  const { label, min, max } = bounds;
  const failWith = (reason: string): Result<never> => fail(`${label} ${quote(term)} ${reason}`);
  const [matched, low, high, stepText] = HASHED_TERM.exec(term) ?? [];
  const first = low === undefined ? min : parseFieldValue(low, bounds);
  const last = high === undefined ? max : parseFieldValue(high, bounds);
  if (!matched || Number.isNaN(first + last)) return failWith('is none of H, H(1-4), H/15 and H(0-29)/10');
  if (first < min || Math.max(first, last) > max) return failWith(`is outside ${min}-${max}`);
  if (first > last) return failWith('runs backwards; put the lower value first');
  const size = last - first + 1;
  if (stepText === undefined) return ok(String(first + (hash % size)));
  const step = Number(stepText);
  if (step < 1 || step > size) return failWith(`needs a step from 1 to ${size}`);
  return ok(`${first + (hash % step)}-${last}/${step}`);
}

/** If `days` are all above 28, the cron would fire for some hashed months and never for others. */
function hasOnlyLateDays(days: string): boolean {
  const bounds = CRON_FIELD_BOUNDS[DAY_OF_MONTH];
  const field = bounds && parseCronField(days, bounds);
  return field?.ok === true && field.value.values.every((day) => day > LAST_SAFE_DAY);
}

/** The cron with a value in place of each `H`. One without any is returned as it is. */
function replaceHashes(cron: string, hashField: FieldHasher): Result<string> {
  if (!hasHash(cron)) return ok(cron);
  const words = splitFields(cron);
  const zone = hasZonePrefix(cron) ? words.splice(0, 1) : [];
  // `parseCron` has the message for a wrong number of fields.
  if (words.length !== 5 && words.length !== 6) return ok(cron);
  const skipped = CRON_FIELD_BOUNDS.length - words.length;
  const fields: string[] = [];
  for (const [field, bounds] of [...CRON_FIELD_BOUNDS.entries()].slice(skipped)) {
    const word = words[field - skipped] ?? '';
    if (field === MONTH && hasHash(word) && hasOnlyLateDays(fields.at(-1) ?? '')) {
      return fail(`month ${quote(word)} needs a day that every month has, from 1 to ${LAST_SAFE_DAY}`);
    }
    const range = field === DAY_OF_MONTH ? { ...bounds, max: LAST_SAFE_DAY } : bounds;
    const terms: string[] = [];
    for (const term of word.split(',')) {
      const replaced = term.startsWith('H') ? replaceTerm(term, range, hashField(field)) : ok(term);
      if (!replaced.ok) return replaced;
      terms.push(replaced.value);
    }
    fields.push(terms.join(','));
  }
  return ok([...zone, ...fields].join(' '));
}

/** Parses a cron that may contain `H`. Its validity, and whether it ever fires, do not depend on the hash. */
export function parseHashedCron(cron: string): ReturnType<typeof parseCron> {
  const example = replaceHashes(cron, () => 0);
  return example.ok ? parseCron(example.value, '') : example;
}

/** The hash input that resolves `H`. */
export interface CronNames {
  readonly namespace: string;
  /** The name of the cluster's object. */
  readonly cluster: string;
  readonly task: string;
}

/**
 * Returns the cron that is sent to Manager. An invalid `cron` is returned unchanged. This algorithm is a stored format:
 * changing it would move every schedule that uses `H`. `hashOffset` selects a later value of each range.
 */
export function resolveHashedCron(
  cron: string,
  { namespace, cluster, task }: CronNames,
  hashOffset = 0,
): string {
  let digest: Buffer | undefined;
  const hashField = (field: number): number =>
    (digest ??= hash('sha256', `${namespace}/${cluster}/${task}`, 'buffer')).readUInt32BE(4 * field) +
    hashOffset;
  const replaced = replaceHashes(cron, hashField);
  return replaced.ok ? replaced.value : cron;
}
