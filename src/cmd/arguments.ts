/**
 * Parses a command line into positional arguments and flags. Values remain strings; each flag's type parses them later.
 */
// The parser alone: the rest of yargs, which only help needs, would cost the daemon 10 MB.
import Parser from 'yargs-parser';
import { formatDidYouMean } from '../util/text.ts';
import { booleanType, type Flag, type Flags, maskUrl } from './flag.ts';

export interface ParsedArguments {
  readonly positionals: readonly string[];
  /** Raw values by flag name, one for each occurrence of the flag. */
  readonly rawValues: ReadonlyMap<string, readonly string[]>;
  readonly help: boolean;
  readonly version: boolean;
  readonly problems: readonly string[];
}

const BUILT_IN_FLAGS: Flags = {
  help: { type: booleanType, alias: 'h', help: '' },
  version: { type: booleanType, help: '' },
};

/** Rewrites two of Go's forms that yargs would misread: `--switch=1` as false, and `-ojson` as five flags. */
function normalizeGoFlagSyntax(argv: readonly string[], flags: Flags, problems: string[]): string[] {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const entries = Object.entries(flags);
  const valueFlags = entries.flatMap(([name, { type, alias }]) =>
    type.isSwitch ? [] : [`--${name}`, ...(alias ? [`-${alias}`] : [])],
  );
  return argv.map((arg, index) => {
    const isValue = valueFlags.includes(argv[index - 1] ?? '');
    if (index >= end || isValue) return arg;
    const [, key, text = ''] = /^--?([^=]+)=(.*)$/s.exec(arg) ?? [];
    for (const [name, { type, alias }] of entries) {
      const negated = key === `no-${name}`;
      if (type.isSwitch && key !== undefined && (key === name || key === alias || negated)) {
        const value = booleanType.parse(text);
        if (!value.ok) problems.push(`--${key}: "${text}" ${value.error}`);
        return `--${name}=${value.ok && value.value !== negated}`;
      }
      if (!type.isSwitch && alias && arg.startsWith(`-${alias}`) && /^..[^=]/s.test(arg)) {
        return `--${name}=${arg.slice(2)}`;
      }
    }
    return arg;
  });
}

/**
 * Merges the flags of all `commands`. Flags may precede the command name, and the parser needs all of them to
 * distinguish that name from a flag value. For duplicate flag names, the earlier command's definition is used.
 */
export const mergeCommandFlags = (commands: readonly { readonly flags: Flags }[]): Flags =>
  commands.reduce<Flags>((all, { flags }) => ({ ...flags, ...all }), {});

/** yargs keeps only the last value of a repeated switch. `args` must be normalized. */
function listSwitchValues(args: readonly string[], name: string, { alias }: Flag): string[] {
  const valuesByArgument = new Map([
    [`--${name}`, 'true'],
    [`-${alias}`, 'true'],
    [`--${name}=true`, 'true'],
    [`--no-${name}`, 'false'],
    [`--${name}=false`, 'false'],
  ]);
  return args.flatMap((arg) => valuesByArgument.get(arg) ?? []);
}

/** If the last value won, a flag in an alias or a script could silently select another server or namespace. */
function findConflictingValues(name: string, values: readonly string[]): string[] {
  const distinctValues = [...new Set(values)].map((value) => `"${maskUrl(value)}"`);
  return distinctValues.length > 1
    ? [`--${name} is given more than once, as ${distinctValues.join(' and ')}; remove all but one`]
    : [];
}

/** Splits `positionals` into a command's name and its arguments. The name has two words if one of `commands` does. */
export function splitCommandName(
  positionals: readonly string[],
  commands: readonly { readonly name: string }[],
): [name: string | undefined, args: string[]] {
  const twoWordName = positionals.slice(0, 2).join(' ');
  return positionals.length > 1 && commands.some(({ name }) => name === twoWordName)
    ? [twoWordName, positionals.slice(2)]
    : [positionals[0], positionals.slice(1)];
}

/** The commands whose name has two words, of which the first is `groupName`. */
export const listGroupCommands = <T extends { readonly name: string }>(
  commands: readonly T[],
  groupName: string | undefined,
): T[] => commands.filter(({ name }) => name.startsWith(`${groupName} `));

export function parseArguments(argv: readonly string[], declaredFlags: Flags): ParsedArguments {
  const flags = { ...declaredFlags, ...BUILT_IN_FLAGS };
  const entries = Object.entries(flags);
  const switches = entries.filter(([, flag]) => flag.type.isSwitch).map(([name]) => name);
  const valueFlags = Object.keys(flags).filter((name) => !switches.includes(name));
  const problems: string[] = [];
  const args = normalizeGoFlagSyntax(argv, flags, problems);
  const { argv: parsed, error } = Parser.detailed(args, {
    boolean: switches,
    string: valueFlags,
    narg: Object.fromEntries(valueFlags.map((name) => [name, 1])),
    alias: Object.fromEntries(
      entries.map(([name, flag]) => [name, [flag.alias ?? [], flag.synonym ?? []].flat()]),
    ),
    configuration: {
      'camel-case-expansion': false,
      'dot-notation': false,
      'parse-numbers': false,
      'parse-positional-numbers': false,
      // As in Go, `--controllers -orphans` is a flag and its value.
      'nargs-eats-options': true,
      'strip-aliased': true,
    },
  });
  if (error) problems.push(`${args.at(-1)} needs a value`);

  const { _: positionals, help, version, ...rest } = parsed;
  const acceptedNames = [
    ...Object.keys(flags),
    ...switches.filter((n) => flags[n]?.default === 'true').map((n) => `no-${n}`),
  ];
  const rawValues = new Map<string, string[]>();
  for (const [name, value] of Object.entries<unknown>(rest)) {
    const values = [value].flat();
    const negated = values.includes(false) && !switches.includes(name);
    if (Object.hasOwn(flags, name) && !negated) {
      if (value !== undefined) rawValues.set(name, values.map(String));
    } else {
      const flagName = negated ? `no-${name}` : name;
      const dashes = flagName.length > 1 ? '--' : '-';
      problems.push(
        `unknown flag ${dashes}${maskUrl(flagName)}${formatDidYouMean(flagName, acceptedNames, '--')}`,
      );
    }
  }
  for (const [name, values] of rawValues) {
    const flag = flags[name];
    if (!flag || flag.type.merge) continue;
    problems.push(
      ...findConflictingValues(name, flag.type.isSwitch ? listSwitchValues(args, name, flag) : values),
    );
  }
  return {
    positionals: positionals.map(String),
    rawValues,
    help: help === true,
    version: version === true,
    problems,
  };
}
