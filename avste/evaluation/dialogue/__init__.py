"""Does a dialogue model answer, how soon, and to the point? The paper's Tables 3 and 5."""
