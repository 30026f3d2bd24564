// A job's runs, with the curves of one of them.
import { choice, el, fill, panel, prose, refill } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";
import { curves } from "xpulse/log/curves";
import { rankMap } from "xpulse/runs/ranks";
import { runLink, stateText, titleOf, verdictBadge } from "xpulse/runs/words";
import { get } from "xpulse/source";
import { param, setParams } from "xpulse/url";

export function trainingSection() {
  const [said, tools, plots, ranks] = [el("div", { class: "row" }), el("span"), el("div"), rankMap()];
  let drawn = null;
  return Object.assign(el("div", { class: "stack", id: "training" }, panel({ title: t("jobs.training.title"), note: t("jobs.training.note"), tools }, said), plots, ranks), {
    async show(runs) {
      const run = runs.find((one) => one.id === param("run")) ?? runs[0];
      refill(tools, runs.length > 1 && choice(runs.map((one) => [one.id, titleOf(one)]), run.id, (id) => setParams({ run: id })));
      refill(said, run ? [verdictBadge(run), runLink(run, titleOf(run)), stateText(run), el("span", { class: "muted" }, "·"), pick(run.headline)] : el("span", { class: "muted" }, prose(t("jobs.training.none"))));
      plots.hidden = !run;
      if (!run) return;
      await ranks.refresh(run.id);
      const { report, stamp } = await get(`ui/runs/${run.id}`, { known: drawn?.stamp });
      if (!report) return;
      if (drawn?.id === run.id) await drawn.element.update(report);
      else {
        drawn?.element.destroy();
        drawn = { id: run.id, element: curves(report) };
        fill(plots, drawn.element);
      }
      drawn.stamp = stamp;
    },
  });
}
