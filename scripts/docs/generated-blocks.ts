/**
 * A page requests a table with a comment such as `<!-- npm run docs: command plan -->`. The text between that comment and
 * the next `<!-- end -->` is replaced.
 */
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { renderCommandIndex, renderCommandReference } from './command-reference.ts';
import { renderEventTable } from './event-table.ts';
import { renderFieldTable } from './field-table.ts';
import { renderFlagTables } from './flag-tables.ts';
import { renderMetricTable } from './metric-table.ts';

const REFERENCE_DIRECTORY = join(import.meta.dirname, '../../docs/reference');
const BLOCK_PATTERN = /(<!-- npm run docs: (.+?) -->)[^]*?(<!-- end -->)/g;

export interface GeneratedPage {
  readonly path: string;
  readonly current: string;
  readonly expected: string;
}

function renderBlock(request: string, page: string): string {
  const [tableKind, subject = '', ...expandedPaths] = request.split(' ');
  if (tableKind === 'commands') return renderCommandIndex();
  if (tableKind === 'command') return renderCommandReference([subject, ...expandedPaths].join(' '));
  if (tableKind === 'flags') return renderFlagTables(subject);
  if (tableKind === 'events') return renderEventTable(subject);
  if (tableKind === 'metrics') return renderMetricTable(subject);
  if (tableKind === 'fields')
    return renderFieldTable(subject, expandedPaths, (path) => page.includes(`: fields ${path} `));
  throw new Error('ask for commands, command, flags, events, metrics or fields');
}

export async function fillBlocks(filepath: string, page: string): Promise<string> {
  const filled = page.replace(BLOCK_PATTERN, (_, begin: string, request: string, end: string) => {
    try {
      return `${begin}\n\n${renderBlock(request, page)}\n\n${end}`;
    } catch (cause) {
      throw new Error(`${filepath}: cannot generate "${request}"`, { cause });
    }
  });
  return format(filled, { ...(await resolveConfig(filepath)), filepath });
}

/** The pages of the reference that have a generated table. */
export async function readGeneratedPages(): Promise<GeneratedPage[]> {
  const pages: GeneratedPage[] = [];
  for (const file of await readdir(REFERENCE_DIRECTORY, { recursive: true })) {
    const path = join(REFERENCE_DIRECTORY, file);
    const current = path.endsWith('.md') ? await readFile(path, 'utf8') : '';
    if (current.match(BLOCK_PATTERN))
      pages.push({ path, current, expected: await fillBlocks(path, current) });
  }
  return pages;
}
