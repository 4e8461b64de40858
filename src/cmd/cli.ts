/** Parses the command line, dispatches to a command and returns its exit code. */
import { escapeControlCharacters, formatDidYouMean, getErrorMessage } from '../util/text.ts';
import { VERSION } from '../util/version.ts';
import { listGroupCommands, mergeCommandFlags, parseArguments, splitCommandName } from './arguments.ts';
import {
  type Command,
  CommandError,
  DAEMON_COMMAND_NAME,
  type Io,
  PLUGIN_COMPLETER_NAME,
  PLUGIN_NAME,
  PROGRAM_NAME,
} from './command.ts';
import { crdsCommand } from './crds/command.ts';
import { daemonCommand } from './daemon/command.ts';
import { describeCommand } from './describe/command.ts';
import { doctorCommand } from './doctor/command.ts';
import { maskUrl } from './flag.ts';
import { importCommand } from './import/command.ts';
import { planCommand } from './plan/command.ts';
import { recoveryExportCommand, recoveryRunCommand } from './recovery/command.ts';
import { reportCommand } from './report/command.ts';
import { restoreCommand } from './restore/command.ts';
import { resumeCommand } from './resume/command.ts';
import { runCommand } from './run/command.ts';
import { resolveInvocation } from './settings/resolve.ts';
import { snapshotsCommand } from './snapshots/command.ts';
import { statusCommand } from './status/command.ts';
import { stopCommand } from './stop/command.ts';
import { withoutHeaders } from './streams.ts';
import { suspendCommand } from './suspend/command.ts';
import { validateCommand } from './validate/command.ts';

/**
 * In the order of `--help`. Every process start, including the daemon's, loads each declaration, so a declaration must
 * import only its flags.
 */
export const SUBCOMMANDS: readonly Command[] = [
  planCommand,
  statusCommand,
  doctorCommand,
  validateCommand,
  importCommand,
  describeCommand,
  runCommand,
  stopCommand,
  suspendCommand,
  resumeCommand,
  snapshotsCommand,
  restoreCommand,
  recoveryExportCommand,
  recoveryRunCommand,
  reportCommand,
  crdsCommand,
];

/** The exit code that a shell reports for SIGINT. */
const INTERRUPTED_EXIT_CODE = 130;
const BUILT_IN_COMMANDS = ['completion', 'help', 'version', DAEMON_COMMAND_NAME];

function validatePositionals(
  { name, positional, flags }: Command,
  positionals: readonly string[],
  hasFile: boolean,
): string[] {
  if (positional && !positional.optional && positionals.length === 0 && !hasFile) {
    return [`${name} needs ${positional.name}: ${positional.help}`];
  }
  const extra = positionals[positional ? 1 : 0];
  if (extra === undefined || positional?.many) return [];
  const hint = flags.filename ? '; put -f before each file or directory' : `; see "${name} --help"`;
  return [`unexpected argument "${maskUrl(extra)}" for ${name}${hint}`];
}

function findCommand(
  commandName: string | undefined,
  main: Command,
  subcommands: readonly Command[],
): Command {
  const command =
    commandName === undefined || commandName === DAEMON_COMMAND_NAME
      ? main
      : [main, ...subcommands].find(({ name }) => name === commandName);
  if (command) return command;
  const groupNames = listGroupCommands(subcommands, commandName).map(({ name }) => `"${name}"`);
  if (groupNames.length > 0) throw new CommandError([`give a whole command: ${groupNames.join(' or ')}`]);
  const suggestion = formatDidYouMean(commandName ?? '', [
    ...subcommands.map(({ name }) => name.replace(/ .*/, '')),
    ...BUILT_IN_COMMANDS,
    main.name,
  ]);
  throw new CommandError([`unknown command "${maskUrl(commandName ?? '')}"${suggestion || '; see --help'}`]);
}

/** Returns the arguments to complete if this is a completion request from a shell or kubectl. */
function getCompletionArguments(argv: readonly string[], { invokedAs }: Io): readonly string[] | undefined {
  if (invokedAs === PLUGIN_COMPLETER_NAME) return argv;
  return argv[0] === '__complete' ? argv.slice(1) : undefined;
}

async function formatHelp(
  topic: string | undefined,
  io: Io,
  main: Command,
  subcommands: readonly Command[],
): Promise<string> {
  const { formatCommandHelp, formatCompletionHelp, formatTopLevelHelp } = await import('./usage.ts');
  const helpLayout = {
    program: io.invokedAs === PLUGIN_NAME ? `kubectl ${PROGRAM_NAME}` : PROGRAM_NAME,
    columns: io.stdout.columns,
  };
  if (topic === undefined || topic === 'help' || topic === 'version')
    return formatTopLevelHelp(helpLayout, main, subcommands);
  if (topic === 'completion') return formatCompletionHelp(helpLayout);
  const groupCommands = listGroupCommands(subcommands, topic);
  const texts: string[] = [];
  for (const command of groupCommands.length > 0 ? groupCommands : [findCommand(topic, main, subcommands)])
    texts.push(
      await formatCommandHelp(helpLayout, command === main ? DAEMON_COMMAND_NAME : command.name, command),
    );
  return texts.join('\n\n');
}

async function dispatchCommand(
  argv: readonly string[],
  io: Io,
  main: Command,
  subcommands: readonly Command[],
): Promise<number> {
  const printText = (text: string): number => {
    io.stdout.write(`${text}\n`);
    return 0;
  };
  const completionArguments = getCompletionArguments(argv, io);
  if (completionArguments) {
    const { computeCompletion } = await import('./completion/complete.ts');
    const { candidates, directive } = await computeCompletion(completionArguments, { main, subcommands, io });
    return printText([...candidates, directive].join('\n'));
  }

  const firstPass = parseArguments(argv, mergeCommandFlags([...subcommands, main]));
  const [commandName, rest] = splitCommandName(firstPass.positionals, subcommands);
  if (firstPass.version || commandName === 'version') return printText(`${PROGRAM_NAME} ${VERSION}`);
  if (commandName === 'help')
    return printText(await formatHelp(splitCommandName(rest, subcommands)[0], io, main, subcommands));
  if (firstPass.help) return printText(await formatHelp(commandName, io, main, subcommands));
  if (commandName === 'completion') {
    if (firstPass.problems.length > 0) throw new CommandError(firstPass.problems);
    return printText((await import('./completion/complete.ts')).getCompletionScript(rest, io.env));
  }
  // Running the kubectl plugin without a command must not start a second controller.
  if (commandName === undefined && io.invokedAs === PLUGIN_NAME) {
    if (argv.length === 0) return printText(await formatHelp(undefined, io, main, subcommands));
    throw new CommandError([`give a command; see "kubectl ${PROGRAM_NAME} --help"`]);
  }
  const command = findCommand(commandName, main, subcommands);

  const { positionals, rawValues: texts, problems } = parseArguments(argv, command.flags);
  const [, args] = splitCommandName(positionals, subcommands);
  // scylla-operator's controller ignores extra positional arguments and its Deployments must keep working, so the
  // daemon only logs a warning for them.
  const allProblems = [
    ...problems,
    ...(command === main || problems.length > 0
      ? []
      : validatePositionals(command, args, texts.has('filename'))),
  ];
  const invocation = await resolveInvocation(
    command,
    { positionals: args, rawValues: texts, problems: allProblems },
    io.env,
    main.flags,
  );
  if (!command.logsWarnings) {
    for (const warning of invocation.warnings)
      io.stderr.write(`Warning: ${escapeControlCharacters(warning)}\n`);
  }
  return (await command.load()).run(invocation, invocation.flags.headers === false ? withoutHeaders(io) : io);
}

export async function runCommandLine(
  argv: readonly string[],
  io: Io,
  main: Command = daemonCommand,
  subcommands: readonly Command[] = SUBCOMMANDS,
): Promise<number> {
  try {
    return await dispatchCommand(argv, io, main, subcommands);
  } catch (error) {
    if (io.signal.aborted && !(error instanceof CommandError)) return INTERRUPTED_EXIT_CODE;
    const { problems, exitCode } =
      error instanceof CommandError ? error : new CommandError([getErrorMessage(error)]);
    for (const problem of problems) io.stderr.write(`Error: ${escapeControlCharacters(problem)}\n`);
    return exitCode;
  }
}
