/**
 * Shell completion: the scripts that `completion` prints, and the handler of their requests. Each script calls
 * `__complete`, whose last output line is a directive for handling the candidates.
 */
import { basename } from 'node:path';
import { formatDidYouMean, quote } from '../../util/text.ts';
import type { Env } from '../../util/url.ts';
import { listGroupCommands, mergeCommandFlags, parseArguments, splitCommandName } from '../arguments.ts';
import { type Command, CommandError, DAEMON_COMMAND_NAME, type Io, PROGRAM_NAME } from '../command.ts';
import type { CompletionKind, Flags } from '../flag.ts';
import type { NetworkConnector } from '../session.ts';

/** Completion directives. The values are Cobra's, since kubectl parses the same output. */
const DIRECTIVES = { files: ':0', words: ':4', unfinished: ':6' } as const;

const BASH_SCRIPT = `# bash completion for ${PROGRAM_NAME}
_manager_controller() {
  # COMP_WORDS is also split at = and :, so the line is split again here.
  local line=\${COMP_LINE:0:COMP_POINT} words candidate directive
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  COMPREPLY=()
  while IFS= read -r candidate; do
    if [[ $candidate == :* ]]; then directive=$candidate; else COMPREPLY+=("$candidate"); fi
  done < <(${PROGRAM_NAME} __complete "\${words[@]:1}" 2>/dev/null)
  case $directive in
    ${DIRECTIVES.words}) compopt +o default 2>/dev/null ;;
    ${DIRECTIVES.unfinished}) compopt +o default -o nospace 2>/dev/null ;;
  esac
  return 0
}
complete -o default -F _manager_controller ${PROGRAM_NAME}`;

const ZSH_SCRIPT = `#compdef ${PROGRAM_NAME}
_manager_controller() {
  local -a lines
  lines=("\${(@f)$(${PROGRAM_NAME} __complete "\${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  [[ $PREFIX == -*=* ]] && compset -P 1 '*='
  case $lines[-1] in
    ${DIRECTIVES.files}) _files ;;
    ${DIRECTIVES.unfinished}) compadd -S '' -- $lines[1,-2] ;;
    *) compadd -- $lines[1,-2] ;;
  esac
}
if [[ $funcstack[1] == _${PROGRAM_NAME} ]]; then
  _manager_controller
else
  compdef _manager_controller ${PROGRAM_NAME}
fi`;

const FISH_SCRIPT = `# fish completion for ${PROGRAM_NAME}
function __manager_controller_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    set -l lines (${PROGRAM_NAME} __complete $words "$current" 2>/dev/null)
    set -l flag (string match -r -- '^-[^=]*=' "$current")
    if test "$lines[-1]" = ${DIRECTIVES.files}
        set lines (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$current"))
    end
    for line in (string match -v -- ':*' $lines)
        printf '%s\\n' "$flag$line"
    end
end
complete -f -c ${PROGRAM_NAME} -a '(__manager_controller_complete)'`;

const SCRIPTS = new Map(Object.entries({ bash: BASH_SCRIPT, zsh: ZSH_SCRIPT, fish: FISH_SCRIPT }));
const SHELLS = [...SCRIPTS.keys()];

/** Takes the arguments of `completion`. `shell` defaults to `$SHELL`; an unsupported `$SHELL` gets the bash script. */
export function getCompletionScript([shell, extra]: readonly string[], env: Env): string {
  if (extra !== undefined) throw new CommandError([`unexpected argument ${quote(extra)} for completion`]);
  if (shell === undefined)
    return [...SCRIPTS].find(([name]) => basename(env.SHELL ?? '').includes(name))?.[1] ?? BASH_SCRIPT;
  const script = SCRIPTS.get(shell);
  if (script) return script;
  throw new CommandError([
    `there is no completion for ${quote(shell)}, only for ${SHELLS.join(', ')}${formatDidYouMean(shell, SHELLS)}`,
  ]);
}

export interface CompletionResult {
  readonly candidates: readonly string[];
  readonly directive: string;
}

export interface CompletionContext {
  readonly main: Command;
  readonly subcommands: readonly Command[];
  readonly io: Io;
  readonly network?: NetworkConnector;
}

/** A task name in Manager can be any string. Only candidates that need no shell quoting are returned. */
const SHELL_SAFE_PATTERN = /^[\w./-]+$/;

function listFlagNames(flags: Flags, prefix: string): string[] {
  const listed = Object.entries(flags).filter(([, { unlisted }]) => !unlisted);
  const formatFlagNames = (entries: typeof listed): string[] =>
    entries.map(([name, flag]) => `--${flag.shownAs ?? name}`);
  const listedNames = [...formatFlagNames(listed), '--help'];
  return listedNames.some((item) => item.startsWith(prefix))
    ? listedNames
    : formatFlagNames(Object.entries(flags));
}

/** `positionals` are the arguments after the program name. The last is the prefix to complete, and may be empty. */
export async function computeCompletion(
  positionals: readonly string[],
  completer: CompletionContext,
): Promise<CompletionResult> {
  const { main, subcommands, io, network } = completer;
  // In `--flag=value` the candidates are for the value alone.
  const inlineValueMatch = /^(-[^=]+)=(.*)$/s.exec(positionals.at(-1) ?? '');
  const prefix = inlineValueMatch?.[2] ?? positionals.at(-1) ?? '';
  const precedingArguments = positionals.slice(0, -1);
  const [commandName] = splitCommandName(
    parseArguments(precedingArguments, mergeCommandFlags([...subcommands, main])).positionals,
    subcommands,
  );
  const command = subcommands.find(({ name }) => name === commandName) ?? main;
  const flags = commandName === undefined ? mergeCommandFlags([main, ...subcommands]) : command.flags;
  const flagToken = inlineValueMatch?.[1] ?? precedingArguments.at(-1);
  const [, flag] =
    Object.entries(flags).find(
      ([name, { alias, type }]) =>
        !type.isSwitch && (flagToken === `--${name}` || (alias && flagToken === `-${alias}`)),
    ) ?? [];
  const { positionals: words, rawValues: texts } = parseArguments(
    flag && !inlineValueMatch ? precedingArguments.slice(0, -1) : precedingArguments,
    flags,
  );
  const [, args] = splitCommandName(words, subcommands);

  function filterCandidates(all: readonly string[]): CompletionResult {
    const candidates = [...new Set(all)].filter(
      (item) => item.startsWith(prefix) && SHELL_SAFE_PATTERN.test(item),
    );
    const isPrefixOnly = candidates.length > 0 && candidates.every((item) => item.endsWith('/'));
    return { candidates, directive: isPrefixOnly ? DIRECTIVES.unfinished : DIRECTIVES.words };
  }
  async function lookUpCandidates(
    completionKind: CompletionKind | undefined,
    excludedNames: readonly string[] = [],
  ): Promise<CompletionResult> {
    if (completionKind === undefined) return filterCandidates([]);
    if (completionKind === 'files') return { candidates: [], directive: DIRECTIVES.files };
    const { fetchLiveNames } = await import('./live-names.ts');
    const names = await fetchLiveNames(
      { completionKind, inputText: prefix, rawValues: texts, settings: main.flags },
      io,
      network,
    );
    return filterCandidates(names.filter((name) => !excludedNames.includes(name)));
  }

  if (flag)
    return flag.type.choices
      ? filterCandidates(flag.type.choices)
      : lookUpCandidates(flag.completes ?? flag.type.completes);
  if (prefix.startsWith('-')) return filterCandidates(listFlagNames(command.flags, prefix));
  const names = [
    ...subcommands.map(({ name }) => name.replace(/ .*/, '')),
    DAEMON_COMMAND_NAME,
    'completion',
  ];
  if (commandName === undefined) return filterCandidates([...names, 'help', 'version']);
  if (commandName === 'help' || commandName === 'completion')
    return filterCandidates(args.length > 0 ? [] : commandName === 'help' ? names : SHELLS);
  const groupCommands = listGroupCommands(subcommands, commandName);
  if (groupCommands.length > 0 && args.length === 0)
    return filterCandidates(groupCommands.map(({ name }) => name.replace(/.* /, '')));
  const { completes, many, onlyFirstCompletes } = command.positional ?? {};
  return lookUpCandidates(args.length === 0 || (many && !onlyFirstCompletes) ? completes : undefined, args);
}
