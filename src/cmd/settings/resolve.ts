/** Resolves each flag's value, in order of precedence: command line, environment, config file, default. */
import { ok, type Result } from '../../util/result.ts';
import type { Env } from '../../util/url.ts';
import type { ParsedArguments } from '../arguments.ts';
import { type Command, CommandError, type FlagSource, type CommandInvocation } from '../command.ts';
import { type Flag, type Flags, type FlagValues, maskUrl } from '../flag.ts';
import { readEnvironment, type SettingEntry, type SettingsLayer } from './layers.ts';

function parseEntry({ type }: Flag, { texts, negated }: SettingEntry): Result<unknown> {
  const result = type.merge ? type.merge(texts) : type.parse(texts.at(-1) ?? '');
  return result.ok && negated ? ok(!result.value) : result;
}

function parseDefault(flag: Flag): unknown {
  if (flag.default === undefined) return undefined;
  const result = flag.type.parse(flag.default);
  if (!result.ok) throw new TypeError(`the default "${flag.default}" ${result.error}`);
  return result.value;
}

export function parseDefaults<F extends Flags>(flags: F): FlagValues<F> {
  return Object.fromEntries(
    Object.entries(flags).map(([name, flag]) => [name, parseDefault(flag)]),
  ) as FlagValues<F>;
}

/**
 * `settings` are the daemon's flags. They define the valid config keys and variables, so that a subcommand can share
 * the daemon's config file. Throws a `CommandError` with all problems.
 */
export async function resolveInvocation<F extends Flags>(
  command: Pick<Command<F>, 'flags' | 'optionGroups'>,
  {
    positionals,
    rawValues: texts,
    problems: parseProblems,
  }: Pick<ParsedArguments, 'positionals' | 'rawValues' | 'problems'>,
  env: Env,
  settings: Flags,
): Promise<CommandInvocation<F>> {
  const problems = [...parseProblems];
  const layers: SettingsLayer[] = [];
  const warnings: string[] = [];
  if (Object.values(command.flags).some((flag) => flag.from)) {
    const environment = readEnvironment(env, settings);
    layers.push(environment.layer);
    warnings.push(...environment.warnings);
    const path = (texts.get('config') ?? environment.layer.get('config')?.texts)?.at(-1);
    if (path) {
      const { readConfigFile } = await import('./config-file.ts');
      const file = await readConfigFile(path, settings);
      layers.push(file.layer);
      problems.push(...file.problems);
    }
  }

  const values: Record<string, unknown> = parseDefaults(command.flags);
  const flagSources: Record<string, FlagSource> = {};
  const invalidFlags = new Set<string>();
  for (const [name, flag] of Object.entries(command.flags)) {
    const commandLineValues = texts.get(name);
    const setting = flag.setting ?? name;
    const entry = commandLineValues
      ? { source: `--${name}`, texts: commandLineValues }
      : flag.from && layers.find((layer) => layer.has(setting))?.get(setting);
    if (!entry) continue;
    const text = maskUrl(flag.type.merge ? entry.texts.join(',') : (entry.texts.at(-1) ?? ''));
    // `--namespace=`, as a template renders it, means no namespace.
    if (text === '' && flag.default === undefined) continue;
    const result = parseEntry(flag, entry);
    if (result.ok) {
      values[name] = result.value;
      flagSources[name] = { source: entry.source, text: flag.type.isSwitch ? String(result.value) : text };
    } else {
      invalidFlags.add(name);
      // The parsers that manifests share quote the value, or the part of it that is wrong.
      const subject = result.error.startsWith('"') ? '' : `"${text}" `;
      problems.push(`${entry.source}: ${subject}${result.error}`);
    }
  }

  for (const optionGroup of command.optionGroups ?? []) {
    if (!Object.keys(optionGroup.flags).some((name) => invalidFlags.has(name)))
      problems.push(...optionGroup.validate(values));
  }
  if (problems.length > 0) throw new CommandError(problems);
  return { flags: values as FlagValues<F>, args: positionals, flagSources, warnings };
}
