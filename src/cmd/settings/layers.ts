/** A layer of settings, and the layer that is read from the environment. */
import { findClosestMatch } from '../../util/text.ts';
import type { Env } from '../../util/url.ts';
import type { Flag, Flags } from '../flag.ts';

export interface SettingEntry {
  /** The variable, flag or config file location, for error messages. */
  readonly source: string;
  readonly texts: readonly string[];
  /** Whether it was set as `no-NAME`. */
  readonly negated?: boolean;
}

/** The values from one source, keyed by daemon flag name. */
export type SettingsLayer = ReadonlyMap<string, SettingEntry>;

export interface SettingName {
  readonly name: string;
  readonly flag: Flag;
  readonly negated: boolean;
}

/**
 * Indexes `flags` by every name accepted in the environment and the config file. A boolean flag that defaults to true
 * also has a `no-` form.
 */
export function indexSettingNames(flags: Flags): Map<string, SettingName> {
  const acceptedNames = new Map<string, SettingName>();
  for (const [name, flag] of Object.entries(flags)) {
    if (!flag.from) continue;
    acceptedNames.set(name, { name, flag, negated: false });
    if (flag.synonym) acceptedNames.set(flag.synonym, { name, flag, negated: false });
    if (flag.type.isSwitch && flag.default === 'true')
      acceptedNames.set(`no-${name}`, { name, flag, negated: true });
  }
  return acceptedNames;
}

export const ENV_PREFIX = 'MANAGER_CONTROLLER_';
const OPERATOR_ENV_PREFIX = 'SCYLLA_OPERATOR_';

/** What the kubelet sets for each Service in the namespace. No flag's name may end like this. */
const SERVICE_LINK_PATTERN = /_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$/;

const formatVariableName = (prefix: string, name: string): string =>
  prefix + name.toUpperCase().replaceAll('-', '_');

/**
 * An empty variable counts as unset. An unknown variable is never an error, since other programs use these prefixes.
 */
export function readEnvironment(env: Env, flags: Flags): { layer: SettingsLayer; warnings: string[] } {
  const acceptedNames = indexSettingNames(flags);
  const layer = new Map<string, SettingEntry>();
  const knownVariables = new Set<string>();
  for (const prefix of [OPERATOR_ENV_PREFIX, ENV_PREFIX]) {
    for (const [acceptedName, { name, flag, negated }] of acceptedNames) {
      if (prefix === OPERATOR_ENV_PREFIX && flag.from !== 'original') continue;
      const source = formatVariableName(prefix, acceptedName);
      const text = env[source];
      knownVariables.add(source);
      if (text) layer.set(name, { source, texts: [text], negated });
    }
  }

  const warnings = Object.keys(env).flatMap((variable) => {
    const prefix = [ENV_PREFIX, OPERATOR_ENV_PREFIX].find((item) => variable.toUpperCase().startsWith(item));
    if (!prefix || knownVariables.has(variable) || SERVICE_LINK_PATTERN.test(variable)) return [];
    const rest = variable.slice(prefix.length);
    const suggestion = findClosestMatch(rest, acceptedNames.keys(), Math.min(3, Math.floor(rest.length / 3)));
    return suggestion
      ? [`${variable} is ignored; did you mean ${formatVariableName(ENV_PREFIX, suggestion)}?`]
      : [];
  });
  return { layer, warnings };
}
