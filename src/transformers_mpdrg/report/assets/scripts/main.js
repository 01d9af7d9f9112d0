// Starts the thread page. `model/` knows the chat and touches nothing on the page; `ui/` shows it.
//
// `page.py` joins these modules into one script. So each top-level name must be unique across the files, and an import
// is always `import { names } from "./file.js";`.

import { loadCorrections } from "./model/corrections.js";
import { judgeQuestions } from "./model/questions.js";
import { findThreads } from "./model/threads.js";
import { startCommands } from "./ui/commands.js";
import { startDayBar } from "./ui/day_bar.js";
import { focusList } from "./ui/message_list.js";
import { showChangedLinks, startNavigation } from "./ui/navigation.js";
import { startQuestionBar } from "./ui/question_bar.js";
import { startReviewPanel } from "./ui/review_panel.js";
import { startThreadList } from "./ui/thread_list.js";
import { startToolbar } from "./ui/toolbar.js";

loadCorrections();
findThreads();
judgeQuestions();

startToolbar();
startQuestionBar();
startDayBar();
startThreadList();
startReviewPanel();
startCommands();
startNavigation();
focusList();

// Another tab with the same chat has made a correction.
addEventListener("storage", () => {
  loadCorrections();
  showChangedLinks();
});
