import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import type { Command } from '../../src/cmd/command.ts';
import { daemonFlags } from '../../src/cmd/daemon/command.ts';
import type { Flag, Flags } from '../../src/cmd/flag.ts';
import { connectionFlags } from '../../src/cmd/options/client.ts';
import { formatCode, formatTable, markLiteralsAsCode } from './markdown.ts';

type NamedFlag = readonly [name: string, flag: Flag];

function buildFlagRow([
  name,
  { type, alias, default: defaultValue, help, from, shownAs },
]: NamedFlag): string[] {
  const long = formatCode(`--${shownAs ?? name}${type.isSwitch ? '' : ` ${type.name}`}`);
  const mark = from === 'original' && name in daemonFlags ? ' †' : '';
  const isOffSwitch = type.isSwitch && defaultValue === 'false';
  return [
    `${alias ? `${formatCode(`-${alias}`)}, ` : ''}${long}${mark}`,
    defaultValue && !shownAs && !isOffSwitch ? formatCode(defaultValue) : '',
    markLiteralsAsCode(help),
  ];
}

const renderFlagTable = (flags: readonly NamedFlag[]): string =>
  formatTable(['Flag', 'Default', 'Meaning'], flags.map(buildFlagRow));

function renderDaemonTables(): string {
  const flags = Object.entries<Flag>(daemonFlags);
  return [...new Set(flags.map(([, { group }]) => group))]
    .map(
      (group) =>
        `### ${group ?? 'Other'}\n\n${renderFlagTable(flags.filter(([, flag]) => flag.group === group))}`,
    )
    .join('\n\n');
}

/** A command may redefine one of the daemon's flags, as with `--namespace`. */
function getNonDaemonFlags(flags: Flags): NamedFlag[] {
  const daemonFlagsByName: Flags = daemonFlags;
  return Object.entries(flags).filter(
    ([name, flag]) => !flag.unlisted && daemonFlagsByName[name]?.help !== flag.help,
  );
}

/** Whether several commands have the flag with the same meaning. cli.md explains those once. */
const isCommonFlag = ([name, { help }]: NamedFlag): boolean =>
  SUBCOMMANDS.filter(({ flags }) => flags[name]?.help === help).length >= 3;

const { namespace, ...sharedFlags } = connectionFlags;

/** `owner` is `daemon`, or `shared` for the flags of all commands that connect to a server. */
export function renderFlagTables(owner: string): string {
  if (owner === 'daemon') return renderDaemonTables();
  if (owner === 'shared') return renderFlagTable(getNonDaemonFlags(sharedFlags));
  throw new Error(`expected "daemon" or "shared", got "${owner}"`);
}

/** A table of the command's own flags, and the names of its common flags. */
export function renderCommandFlags(command: Command): string {
  const flags = getNonDaemonFlags(command.flags).filter(([name]) => !(name in sharedFlags));
  const specificFlags = flags.filter((flag) => !isCommonFlag(flag));
  const commonNames = flags
    .filter(isCommonFlag)
    .map(([name, { alias, type, shownAs }]) =>
      formatCode(name === 'output' ? `-o ${type.name}` : alias ? `-${alias}` : `--${shownAs ?? name}`),
    );
  return [
    specificFlags.length > 0 && renderFlagTable(specificFlags),
    `Common flags: ${commonNames.join(', ')}.`,
  ]
    .filter(Boolean)
    .join('\n\n');
}
