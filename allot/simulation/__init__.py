"""`allot simulate`: the real core, offered one pod after another, without servers."""
