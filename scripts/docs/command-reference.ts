/** The generated parts of cli.md, from the declarations that `--help` prints. */
import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { PROGRAM_NAME } from '../../src/cmd/command.ts';
import { formatSynopsis } from '../../src/cmd/usage.ts';
import { renderCommandFlags } from './flag-tables.ts';
import { formatCode, formatTable, markLiteralsAsCode } from './markdown.ts';

const formatCodeBlock = (infoString: string, text: string): string =>
  ['```' + infoString, text, '```'].join('\n');

export const renderCommandIndex = (): string =>
  formatTable(
    ['Command', 'Purpose'],
    SUBCOMMANDS.map(({ name, summary }) => [`[${formatCode(name)}](#${name.replaceAll(' ', '-')})`, summary]),
  );

/** The summary, usage, flags and examples of the command `commandName`. */
export function renderCommandReference(commandName: string): string {
  const command = SUBCOMMANDS.find(({ name }) => name === commandName);
  if (!command) throw new Error(`there is no command "${commandName}"`);
  const { summary, positional, examples = [] } = command;
  const exampleLines = examples.flatMap(([line, purpose]) => [`# ${purpose}`, `${PROGRAM_NAME} ${line}`]);
  return [
    `${summary}.`,
    formatCodeBlock('text', `${PROGRAM_NAME} ${formatSynopsis(commandName, command)}`),
    positional &&
      `${formatCode(positional.name)}: ${markLiteralsAsCode(positional.help.replace(/\.?$/, '.'))}`,
    renderCommandFlags(command),
    // The test that runs the page skips a `not-run` block.
    formatCodeBlock('sh not-run', exampleLines.join('\n')),
  ]
    .filter(Boolean)
    .join('\n\n');
}
