// The page of a profile.

import { readData } from "../parts/data.js";
import { h } from "../parts/elements.js";
import { duration } from "../parts/format.js";
import { showPage } from "../parts/frame.js";
import { state } from "../parts/state.js";
import { switchableViews } from "../parts/views.js";
import { whatIfSection } from "./advice.js";
import { flameSection } from "./flame.js";
import { generationFigures, PHASE_NAMES } from "./generation.js";
import { profileGraphSection } from "./graph.js";
import { linkProfile, tensorType, timeOf } from "./items.js";
import { kernelsSection } from "./kernels.js";
import { memorySection } from "./memory.js";
import { rooflineSection } from "./roofline.js";
import { breakdownSection, headlineFigures, notices, opportunitiesSection } from "./summary.js";
import { timelineSection } from "./timeline.js";

const INPUTS_NAMED = 4;

function profileSections(profile, slices) {
  return [
    notices(profile),
    headlineFigures(profile),
    profile.kernels.length > 0 && [
      opportunitiesSection(profile),
      breakdownSection(profile),
      whatIfSection(profile),
      profileGraphSection(profile),
      timelineSection(profile, slices),
      flameSection(profile),
      rooflineSection(profile),
      memorySection(profile),
    ],
    kernelsSection(profile),
  ];
}

/** The profile of a generation is that of a decoding step, and holds that of the prefill. */
function bothPhases(decoding, slices, prefillSlices) {
  const view = (phase, itsSlices) => {
    state.rows = phase.kernels;
    return { rows: phase.kernels, element: h("div.sections", profileSections(phase, itsSlices)) };
  };
  const prefillView = () => view(linkProfile(decoding.generation.prefill), prefillSlices);
  return [generationFigures(decoding.generation), switchableViews(view(decoding, slices), prefillView, PHASE_NAMES)];
}

function showProfile({ report, slices, prefill_slices: prefillSlices }) {
  const profile = linkProfile(report);
  state.rows = profile.kernels;
  const inputs = profile.inputs.map((input) => `${input.name} ${tensorType(input)}`);
  if (inputs.length > INPUTS_NAMED + 1) inputs.splice(INPUTS_NAMED, Infinity, `${inputs.length - INPUTS_NAMED} more`);
  showPage(
    {
      title: profile.title || "Profile",
      subtitle: [profile.device, profile.driver, inputs.join(", ")].filter(Boolean).join(" · "),
      noun: "kernels",
      total: (kernels) => timeOf(kernels) > 0 && duration(timeOf(kernels)),
    },
    report.generation ? bothPhases(profile, slices, prefillSlices) : profileSections(profile, slices),
  );
}

showProfile(readData());
