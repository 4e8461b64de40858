/** A flag is declared once. The parser, the environment, the config file, `--help` and the docs all read that. */
import { fail, ok, type Result } from '../util/result.ts';
import { formatDidYouMean } from '../util/text.ts';
import { formatDuration, parseDuration } from '../util/time.ts';

/**
 * Masks the credentials and query of a URL. It operates on the raw string, because a malformed URL can contain them
 * too.
 */
export function maskUrl(text: string): string {
  const [, scheme = '', rest = ''] = /^([a-z][a-z\d+.-]*:\/\/)?(.*)$/is.exec(text) ?? [];
  if (!text.includes(':')) return text;
  const atSignIndex = rest.lastIndexOf('@');
  const queryIndex = rest.indexOf('?');
  // Either the password contains "?" or the query contains "@". The two are indistinguishable, so everything is masked.
  if (queryIndex >= 0 && queryIndex < atSignIndex) return `${scheme}***`;
  return scheme + (atSignIndex < 0 ? rest : `***${rest.slice(atSignIndex)}`).replace(/\?.*/s, '?***');
}

/**
 * The kind of shell completion for a value. `clusters` lists one namespace; `clustersInView` lists all namespaces
 * unless `-n` is set.
 */
export type CompletionKind = 'files' | 'namespaces' | 'clusters' | 'clustersInView' | 'tasks';

export interface FlagType<T> {
  /** Placeholder for the value in help and docs. */
  readonly name: string;
  readonly parse: (text: string) => Result<T>;
  /** Takes no value on the command line, and has a `--no-` form. */
  readonly isSwitch?: boolean;
  readonly choices?: readonly string[];
  readonly completes?: CompletionKind;
  /** Combines the values of a repeated flag. If absent, the values must be equal. */
  readonly merge?: (texts: readonly string[]) => Result<T>;
}

export interface Flag<T = unknown> {
  readonly type: FlagType<T>;
  readonly help: string;
  /** In command-line syntax. If absent, the flag's value may be undefined. */
  readonly default?: string;
  /** Its section heading in help. */
  readonly group?: string;
  /** Accepted, but hidden from this command's help. */
  readonly unlisted?: boolean;
  /** The name shown in help, for a boolean flag that defaults to true. */
  readonly shownAs?: `no-${string}`;
  /** Overrides `type.completes`. */
  readonly completes?: CompletionKind;
  /** Single-letter short name. */
  readonly alias?: string;
  /** Another name that scylla-operator's controller has for it. Accepted, but not shown. */
  readonly synonym?: string;
  /**
   * Other sources of its value. `settings`: `MANAGER_CONTROLLER_*` and the config file. `original`: those, and
   * `SCYLLA_OPERATOR_*`. If absent, only the command line is read.
   */
  readonly from?: 'settings' | 'original';
  /** Its name in the environment and the config file, if that is not the flag's own. */
  readonly setting?: string;
}

/** Keyed by name, without the dashes. */
export type Flags = Readonly<Record<string, Flag>>;

export type FlagValues<F extends Flags> = {
  readonly [K in keyof F]: F[K] extends Flag<infer T>
    ? F[K] extends { readonly default: string }
      ? T
      : T | undefined
    : never;
};

const getCompletionKind = (placeholder: string): CompletionKind | undefined =>
  placeholder === 'file' || placeholder === 'dir' ? 'files' : undefined;

/** Assigns `flags` to the help section `group`, and lets the environment and the config file set them. */
export function defineSettings<const F extends Flags>(group: string, flags: F): F {
  const entries = Object.entries(flags).map(([name, flag]) => [name, { group, from: 'settings', ...flag }]);
  return Object.fromEntries(entries) as F;
}

/** Hides all `flags` except `listed` from a command's help. */
export function limitHelpTo<F extends Flags>(flags: F, ...listed: (keyof F)[]): F {
  const entries = Object.entries(flags).map(([name, flag]) => [
    name,
    { ...flag, unlisted: !listed.includes(name) },
  ]);
  return Object.fromEntries(entries) as F;
}

export const createStringType = (name: string): FlagType<string> => ({
  name,
  parse: ok,
  completes: getCompletionKind(name),
});

/** A flag that may be repeated, as `-f a -f b`. */
export const createStringListType = (name: string): FlagType<readonly string[]> => ({
  name,
  parse: (value) => ok([value]),
  merge: ok,
  completes: getCompletionKind(name),
});

/** A comma-separated list. The values of a repeated flag are concatenated. */
export const createCommaListType = <T>(name: string, parse: (items: string[]) => Result<T>): FlagType<T> => {
  const mergeValues = (values: readonly string[]): Result<T> =>
    parse(values.flatMap((value) => value.split(',').map((item) => item.trim())).filter(Boolean));
  return { name, parse: (value) => mergeValues([value]), merge: mergeValues };
};

/** Accepts Go's boolean literals and those of YAML 1.1, which Helm values use. */
export const booleanType: FlagType<boolean> = {
  name: 'bool',
  isSwitch: true,
  parse(value) {
    if (/^(1|t|true|yes|on)$/i.test(value)) return ok(true);
    return /^(0|f|false|no|off)$/i.test(value) ? ok(false) : fail('must be true or false');
  },
};

export const createChoiceType = <const T extends string>(...choices: T[]): FlagType<T> => ({
  name: choices.join('|'),
  choices,
  parse(value) {
    const matched = choices.find((candidate) => candidate === value);
    return matched
      ? ok(matched)
      : fail(`must be one of ${choices.join(', ')}${formatDidYouMean(value, choices)}`);
  },
});

export const createIntegerType = (min: number, max: number): FlagType<number> => ({
  name: 'int',
  parse: (value) =>
    /^[+-]?\d+$/.test(value) && Number(value) >= min && Number(value) <= max
      ? ok(Number(value))
      : fail(`must be a whole number from ${min} to ${max}`),
});

export const decimalType: FlagType<number> = {
  name: 'number',
  parse: (value) =>
    /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(value) && Number.isFinite(Number(value))
      ? ok(Number(value))
      : fail('must be a number, such as 50 or 0.5'),
};

/** In milliseconds. */
export const createDurationType = (min: number): FlagType<number> => ({
  name: 'duration',
  parse(value) {
    const ms = parseDuration(value);
    if (ms === undefined) return fail('must be a duration with a unit, such as 30s, 5m or 1h30m');
    return ms >= min ? ok(ms) : fail(`must be at least ${formatDuration(min)}`);
  },
});
