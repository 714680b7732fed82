// What the pages list: the nodes and the work that pass the address's filter, and the jobs that have failed.

import { address } from "../address.js";
import { useMemo } from "../html.js";
import { feed } from "./feed.js";
import { Filter } from "./filter.js";
import { useQuery } from "./queries.js";
import { Work } from "./things.js";

const FAILURES_ASKED_FOR = 200;
const URGENCY = ["refused", "waiting", "running"];

export const isLive = (work) => URGENCY.includes(work.status);

export function useFilter() {
  const text = address.get("q");
  return useMemo(() => new Filter(text), [text]);
}

export function useSelection() {
  const filter = useFilter();
  return useMemo(() => {
    const { nodes, work } = filter.select(feed.picture);
    return { nodes, work: work.filter((each) => !each.isPart).reverse() };
  }, [filter, feed.picture.version]);
}

// The live work: refused, then waiting, then running.
export const byUrgency = (work) => URGENCY.flatMap((status) => work.filter((each) => each.status === status));

// The last to fail first. The state stream forgets ended work after 10 minutes, and the master much later.
export function useFailures(selection = {}) {
  const { picture } = feed;
  const news = useMemo(() => latestFailures(picture), [picture.version]);
  const request = { type: "query_apps", statuses: ["failed"], limit: FAILURES_ASKED_FOR, ...selection };
  const { reply, error } = useQuery(request, { seconds: 60, news });
  const filter = useFilter();
  const failures = useMemo(() => {
    const all = (reply?.apps ?? []).map(Work.ofApp).sort((a, b) => Date.parse(b.since) - Date.parse(a.since));
    return filter.select(picture, all).work;
  }, [reply, filter]);
  return { failures, error, isKnown: Boolean(reply) };
}

// It changes when a job fails, and when one that had failed is rerun.
function latestFailures(picture) {
  let [count, latest] = [0, ""];
  for (const work of picture.work.values()) {
    if (work.status === "failed") [count, latest] = [count + 1, work.since > latest ? work.since : latest];
  }
  return `${count} ${latest}`;
}
