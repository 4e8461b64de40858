import { hasStatusCode } from '../clientset/api-error.ts';
import type { KubeObject, ListSelection, ResourceClient } from '../clientset/types.ts';
import { type Clock, runWithTimeout } from '../util/clock.ts';
import { MINUTE } from '../util/time.ts';

/** Equal to the API server's request timeout. */
const PAGE_TIMEOUT = MINUTE;
/** As in client-go. */
export const DEFAULT_PAGE_SIZE = 500;

export interface ListSource<T extends KubeObject> {
  readonly client: Pick<ResourceClient<T>, 'list'>;
  readonly selection: ListSelection;
  readonly pageSize: number;
  /** Runs on each page as it arrives, so that only one untrimmed page is ever in memory. */
  readonly prepare: (object: T) => T;
  readonly clock: Clock;
}

interface ListResult<T> {
  readonly items: readonly T[];
  readonly resourceVersion: string;
}

async function readPages<T extends KubeObject>(
  { client, selection, prepare, clock }: ListSource<T>,
  paging: { limit?: number },
  signal: AbortSignal,
): Promise<ListResult<T>> {
  const items: T[] = [];
  let position: { continue?: string } = {};
  for (;;) {
    const page = await runWithTimeout(clock, PAGE_TIMEOUT, signal, (timeoutSignal) =>
      client.list({ ...selection, ...paging, ...position }, { signal: timeoutSignal }),
    );
    for (const item of page.items) items.push(prepare(item));
    if (!page.continue) return { items, resourceVersion: page.resourceVersion };
    position = { continue: page.continue };
    await clock.yield();
  }
}

/** Returns one complete, consistent list, or throws. A partial or stale list would look like deletions. */
export async function listAll<T extends KubeObject>(
  source: ListSource<T>,
  signal: AbortSignal,
): Promise<ListResult<T>> {
  try {
    return await readPages(source, { limit: source.pageSize }, signal);
  } catch (error) {
    if (!hasStatusCode(error, 410)) throw error;
    // The continue token expired between pages, and could expire again on every paginated retry.
    return readPages(source, {}, signal);
  }
}

/** Lists without a cache. Without `prepare`, the objects are returned untrimmed. */
export async function listOnce<T extends KubeObject>(
  client: ListSource<T>['client'],
  {
    selection = {},
    prepare = (object) => object,
    clock,
  }: Partial<Pick<ListSource<T>, 'selection' | 'prepare'>> & { readonly clock: Clock },
  signal: AbortSignal,
): Promise<readonly T[]> {
  return (await listAll({ client, selection, prepare, clock, pageSize: DEFAULT_PAGE_SIZE }, signal)).items;
}
