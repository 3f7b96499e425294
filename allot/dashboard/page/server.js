import { queryOf } from "./address.js";

const SILENT = "allot dashboard does not answer. Is it still running?";

// Throws an Error whose message is for the reader.
export async function ask(route, query, patienceSeconds = 120) {
  let response, answer;
  try {
    response = await fetch(`api/${route}?${queryOf(query)}`, {
      signal: AbortSignal.timeout(1000 * patienceSeconds),
    });
    answer = await response.json();
  } catch {
    throw new Error(response?.status === 500 ? "allot dashboard failed. See its terminal" : SILENT);
  }
  if (!response.ok) throw new Error(answer.error ?? SILENT);
  return answer;
}
