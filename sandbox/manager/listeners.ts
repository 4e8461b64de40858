export class ListenerSet<T> {
  readonly #listeners = new Set<(event: T) => void>();

  /** Returns a function that unsubscribes. */
  add(listener: (event: T) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  emit(event: T): void {
    for (const listener of this.#listeners) listener(event);
  }
}
