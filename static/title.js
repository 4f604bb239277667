// The tab's title shows how many runs wait.
