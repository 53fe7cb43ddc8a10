/* A C program that links go_bugs as a library, and has it run the bug that its argument names. */
void Run(char *bug);

int main(int count, char **arguments)
{
    if (count > 1)
        Run(arguments[1]);
    return 0;
}
