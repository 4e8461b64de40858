import { type Clock, onAbort } from '../../src/util/clock.ts';
import { SECOND } from '../../src/util/time.ts';
import type { ObjectChange, ObjectCollection } from './collection.ts';
import { StatusError, type StoredObject, withMeta } from './objects.ts';
import type { ObjectPredicate } from './selectors.ts';

export interface WatchOptions {
  readonly collection: ObjectCollection;
  readonly query: URLSearchParams;
  readonly filter: ObjectPredicate;
  readonly view: (object: StoredObject) => StoredObject;
  readonly signal: AbortSignal;
  readonly clock: Clock;
  /** How long after a change its event is sent. */
  readonly delay: () => number;
  /** The server's open watches. A watch is a member for as long as it is open. */
  readonly open: Set<WatchStream>;
}

const formatEventLine = (type: string, object: object): string => `${JSON.stringify({ type, object })}\n`;

/** One watch's response body. */
export class WatchStream {
  readonly collection: ObjectCollection;
  readonly #options: WatchOptions;
  /**
   * May exceed the server's current version. Like a real server, it then sends nothing until it reaches this version.
   */
  readonly #startVersion: number;
  /** Events that are not due yet. */
  #delayedEvents: { readonly at: number; readonly text: string }[] = [];
  #buffer = '';
  #endState: { readonly error?: unknown } | undefined;
  #isStalled = false;
  #wakeReader: (() => void) | undefined;
  #cancelDelay: (() => void) | undefined;
  #cancelTimeout: (() => void) | undefined;
  #stopListening: (() => void) | undefined;

  constructor(options: WatchOptions) {
    const { collection, query, signal, clock, open } = options;
    this.collection = collection;
    this.#options = options;
    this.#startVersion = Number(query.get('resourceVersion'));
    try {
      this.#listInitialChanges().forEach(this.#onChange);
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      this.#buffer = formatEventLine('ERROR', error.status);
      this.#endState = {};
      return;
    }
    open.add(this);
    collection.listeners.add(this.#onChange);
    const timeout = Number(query.get('timeoutSeconds')) * SECOND;
    if (timeout > 0) this.#cancelTimeout = clock.after(timeout, () => this.#expire());
    this.#stopListening = onAbort(signal, () => this.end(signal.reason));
  }

  async *body(): AsyncGenerator<Uint8Array> {
    try {
      for (;;) {
        this.#options.signal.throwIfAborted();
        const text = this.#buffer;
        this.#buffer = '';
        if (text) yield Buffer.from(text);
        else if (this.#endState) break;
        else await new Promise<void>((resolve) => (this.#wakeReader = resolve));
      }
      if (this.#endState.error) throw this.#endState.error as Error;
    } finally {
      this.#isStalled = false;
      this.end();
    }
  }

  /** Sends the events that have become due. */
  flush(): void {
    const { clock, delay } = this.#options;
    const cutoff = clock.monotonic() - delay();
    const firstPendingIndex = this.#delayedEvents.findIndex(({ at }) => at > cutoff);
    for (const { text } of this.#delayedEvents.splice(
      0,
      firstPendingIndex < 0 ? Infinity : firstPendingIndex,
    ))
      this.#buffer += text;
    this.#cancelDelay?.();
    const [next] = this.#delayedEvents;
    this.#cancelDelay = next && clock.after(next.at - cutoff, () => this.flush());
    this.#wakeReader?.();
  }

  /** Sends nothing more, not even the end of the stream. */
  stall(): void {
    this.#isStalled = true;
    this.#stopSending();
  }

  /** Closes the stream cleanly, or breaks it with `error`. */
  end(error?: unknown): void {
    if (this.#isStalled && error === undefined) return;
    this.#endState ??= { error };
    this.#stopSending();
    this.#stopListening?.();
    this.#options.open.delete(this);
    this.#wakeReader?.();
  }

  #stopSending(): void {
    this.#delayedEvents = [];
    this.#cancelDelay?.();
    this.#cancelTimeout?.();
    this.collection.listeners.delete(this.#onChange);
  }

  #listInitialChanges(): Omit<ObjectChange, 'key'>[] {
    if (this.#startVersion > 0) return this.collection.listChangesSince(this.#startVersion);
    return this.collection
      .listAtVersion()
      .map(([, after]) => ({ version: 0, at: -Infinity, before: undefined, after }));
  }

  readonly #onChange = ({ version, at, before, after }: Omit<ObjectChange, 'key'>): void => {
    if (this.#startVersion > 0 && version <= this.#startVersion) return;
    const { filter, view } = this.#options;
    const matched = before && filter(before);
    let text;
    if (after && filter(after)) text = formatEventLine(matched ? 'MODIFIED' : 'ADDED', view(after));
    else if (matched)
      text = formatEventLine('DELETED', view(withMeta(before, { resourceVersion: String(version) })));
    else return;
    if (this.#delayedEvents.push({ at, text }) === 1) this.flush();
  };

  #expire(): void {
    // A bookmark would advance the client past the events that are still delayed.
    const caughtUp = this.#delayedEvents.length === 0 && this.collection.version >= this.#startVersion;
    if (this.#options.query.get('allowWatchBookmarks') === 'true' && caughtUp) {
      this.#buffer += formatEventLine('BOOKMARK', {
        metadata: { resourceVersion: String(this.collection.version) },
      });
    }
    this.end();
  }
}
