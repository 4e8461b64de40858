/** Help text, formatted by yargs from the command declarations. `program` is the invocation name. */
import yargs, { type Argv } from 'yargs';
import { type Command, DAEMON_COMMAND_NAME, PROGRAM_NAME } from './command.ts';
import type { Flag } from './flag.ts';
import { ENV_PREFIX } from './settings/layers.ts';

declare module 'yargs' {
  interface Argv {
    /** Missing from @types/yargs. */
    usageConfiguration(configuration: { 'hide-types': boolean }): this;
  }
}

export interface HelpLayout {
  readonly program: string;
  readonly columns: number | undefined;
}

const MAX_HELP_WIDTH = 110;

const createHelpParser = ({ program, columns }: HelpLayout): Argv =>
  yargs([])
    .scriptName(program)
    .locale('en')
    .exitProcess(false)
    .usageConfiguration({ 'hide-types': true })
    .wrap(Math.min(columns ?? MAX_HELP_WIDTH, MAX_HELP_WIDTH))
    .version(false)
    .help('help', 'Show help.')
    .alias('help', 'h');

function describeFlag({ help, type, default: defaultValue, shownAs }: Flag): string {
  const notes = [
    !type.isSwitch && type.name,
    defaultValue && defaultValue !== 'false' && !shownAs && `default: ${defaultValue}`,
  ].filter(Boolean);
  return notes.length > 0 ? `${help} (${notes.join('; ')})` : help;
}

/** Lists the commands, without their flags. */
export function formatTopLevelHelp(
  layout: HelpLayout,
  main: Command,
  subcommands: readonly Command[],
): Promise<string> {
  const defaultCommandNote = layout.program === PROGRAM_NAME ? ' With no command, run the daemon.' : '';
  const help = createHelpParser(layout).usage(
    `Usage: $0 ${defaultCommandNote ? '[command]' : 'command'} [flags]\n\n${main.summary}.${defaultCommandNote}`,
  );
  for (const { name, summary } of subcommands) help.command(name, summary);
  return help
    .command(DAEMON_COMMAND_NAME, 'Run the controller itself')
    .command('completion', 'Print a completion script for bash, zsh or fish')
    .option('version', { type: 'boolean', describe: 'Show the version.' })
    .group(['help', 'version'], 'Flags:')
    .epilogue(
      `"$0 help COMMAND" shows a command's flags and examples.\n"$0 help ${DAEMON_COMMAND_NAME}" shows the daemon's.`,
    )
    .getHelp();
}

/** Such as `status [CLUSTER...] [flags]`. */
export function formatSynopsis(name: string, { positional }: Command): string {
  const placeholder = positional?.usage ?? `${positional?.name}${positional?.many ? '...' : ''}`;
  const argument = positional ? ` ${positional.optional ? `[${placeholder}]` : placeholder}` : '';
  return `${name}${argument} [flags]`;
}

/** `name` is the command name on the command line. */
export function formatCommandHelp(layout: HelpLayout, name: string, command: Command): Promise<string> {
  const { summary, positional, flags, examples = [] } = command;
  const help = createHelpParser(layout);
  const listed = Object.entries(flags).filter(([, { unlisted }]) => !unlisted);
  for (const [key, flag] of listed) {
    help.option(flag.shownAs ?? key, {
      type: flag.type.isSwitch ? 'boolean' : 'string',
      alias: flag.alias,
      describe: describeFlag(flag),
      group: `${flag.group ?? 'Flags'}:`,
    });
  }
  const paragraphs = [
    `Usage: $0 ${formatSynopsis(name, command)}`,
    `${summary}.`,
    positional && `${positional.name}: ${positional.help}`,
  ];
  help.group('help', 'Flags:').usage(paragraphs.filter(Boolean).join('\n\n'));
  for (const [line, purpose] of examples) help.example(`# ${purpose}\n$0 ${line}`, '');
  if (listed.length < Object.keys(flags).length) {
    help.epilogue(
      `The daemon's other settings for its connections and its scope apply too, as flags, as ${ENV_PREFIX}<FLAG> or in --config. See "$0 help ${DAEMON_COMMAND_NAME}".`,
    );
  } else if (flags.config) {
    help.epilogue(
      `Each flag can also be set as ${ENV_PREFIX}<FLAG> or in --config. A flag overrides its variable, which overrides the file.`,
    );
  }
  return help.getHelp();
}

export const formatCompletionHelp = ({ program }: HelpLayout): string => `Usage: ${program} completion [SHELL]

Print the completion script for SHELL: bash, zsh or fish. The default is the shell in $SHELL.
It completes commands, flags, files, namespaces, clusters and tasks.

  source <(${program} completion bash)
  source <(${program} completion zsh)
  ${program} completion fish | source

The script is for "${PROGRAM_NAME}". kubectl's own completion covers "kubectl ${PROGRAM_NAME}".`;
