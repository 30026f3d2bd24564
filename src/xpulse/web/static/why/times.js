// A verdict's sentences give times by the server's clock.
import { pick } from "xpulse/i18n";
import { page } from "xpulse/page";
import { offsetName, offsetText } from "xpulse/time/clock";
import { now, zone } from "xpulse/time/view";

// A finding's evidence. A verdict's names that clock's zone to a viewer in another.
export function evidenceOf({ id, evidence }) {
  const servers = offsetText(page.site.offset_minutes);
  return id !== "current" || servers === offsetName(now(), zone()) ? pick(evidence) : pick(evidence).replace(/\b\d\d:\d\d:\d\d\b/, `$& ${servers}`);
}
