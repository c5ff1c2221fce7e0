// Runs a command, prints its peak resident bytes on a line of their own, and passes on its status.
//
// Linux starts a child's peak at its parent's size, so a large process such as Python cannot take
// this measurement itself.
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
  if (count < 2) {
    fprintf(stderr, "usage: peak_memory COMMAND [ARGUMENT ...]\n");
    return 2;
  }
  pid_t child = fork();
  if (child == 0) {
    execvp(words[1], words + 1);
    perror(words[1]);
    _exit(127);
  }
  int status = 0;
  struct rusage usage;
  if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
    perror("peak_memory");
    return 1;
  }
  printf("\n%lld\n", (long long)usage.ru_maxrss * 1024);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
