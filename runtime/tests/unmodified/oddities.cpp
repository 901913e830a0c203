// Ways of writing a file that a wrapper of write alone would get wrong. Each is named for its file.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cwchar>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <aio.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

void must(bool holds, int line = __builtin_LINE())
{
    if (!holds) {
        std::fprintf(stderr, "line %d: %s\n", line, std::strerror(errno));
        std::abort();
    }
}

void put(int fd, const char *text)
{
    must(write(fd, text, std::strlen(text)) == static_cast<ssize_t>(std::strlen(text)));
}

int begin(const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0644);
    put(fd, name);
    return fd;
}

void end(int fd)
{
    put(fd, " end");
    must(close(fd) == 0);
}

void offloaded()
{
    std::ofstream stream("ofstream.ckpt");
    stream << std::string(300000, 'x') << 1.5;
    stream.seekp(7) << "patch";
    stream.close();
    must(stream.good());

    char name[] = "XXXXXX.ckpt";
    end(mkstemps(name, 5));
    must(std::rename(name, "mkstemp.ckpt") == 0);

    int fd = begin("threads.ckpt");
    std::vector<std::thread> threads(4);
    for (std::thread &thread : threads)
        thread = std::thread([fd] {
            for (int i = 0; i < 500; i++)
                put(fd, "a line\n");
        });
    for (std::thread &thread : threads)
        thread.join();
    FILE *file = fdopen(fd, "w");
    must(std::fputs("fdopen", file) >= 0 && std::fclose(file) == 0);
}

void unusual()
{
    int fd = begin("raw.ckpt");
    must(syscall(SYS_write, fd, " raw", 4) == 4 && syscall(SYS_pwrite64, fd, "R", 1, 0) == 1);
    must(dprintf(fd, " dprintf %d", 1) > 0);
    end(fd);

    aiocb request{};
    request.aio_fildes = fd = begin("aio.ckpt");
    request.aio_buf = const_cast<char *>("AIO");
    request.aio_nbytes = 3;
    aiocb *requests[] = {&request};
    request.aio_lio_opcode = LIO_WRITE;
    must(lio_listio(LIO_WAIT, requests, 1, nullptr) == 0);
    request.aio_offset = 20;
    must(aio_write(&request) == 0 && aio_suspend(requests, 1, nullptr) == 0);
    must(aio_error(&request) == 0 && aio_return(&request) == 3);
    end(fd);

    FILE *file = std::fopen("wide.ckpt", "w");
    must(std::fwprintf(file, L"wide %d", 1) > 0 && std::fclose(file) == 0);

    file = std::fopen("freopen.ckpt", "w");
    must(std::fputs("before", file) >= 0 && std::freopen("reopened.ckpt", "w", file));
    must(std::fputs("after", file) >= 0 && std::fclose(file) == 0);

    fd = begin("inherited.ckpt");
    std::string command = "printf ' child' >&" + std::to_string(fd);
    must(std::system(command.c_str()) == 0); // NOLINT(cert-env33-c)
    end(fd);

    fd = begin("closed-all.ckpt");
    for (int other = fd + 1; other < 100; other++)
        dup2(STDERR_FILENO, other);
    end(fd);
    for (int other = fd + 1; other < 100; other++)
        close(other);
}

void bypassed()
{
    int fd = begin("mmap.ckpt");
    auto *mapped = static_cast<char *>(mmap(nullptr, 64, PROT_WRITE, MAP_SHARED, fd, 0));
    mapped[0] = 'M';
    put(fd, "!");
    must(mapped[std::strlen("mmap.ckpt")] == '!');
    end(fd);

    fd = begin("sendfile.ckpt");
    int source = open("ofstream.ckpt", O_RDONLY);
    must(sendfile(fd, source, nullptr, 10) == 10);
    must(syscall(SYS_copy_file_range, source, nullptr, fd, nullptr, 10L, 0L) == 10);
    end(fd);
}

template <typename Work> void in_child(Work work)
{
    int status = 0;
    if (fork() == 0)
        work();
    must(wait(&status) > 0 && status == 0);
}

} // namespace

int main()
{
    offloaded();
    unusual();
    bypassed();
    in_child([] {
        begin("_exit.ckpt");
        _exit(0);
    });
    in_child([] {
        end(begin("exec.ckpt"));
        execlp("grep", "grep", "-q", "end", "exec.ckpt", nullptr);
    });
    in_child([] {
        std::thread([main = pthread_self()] {
            pthread_join(main, nullptr);
            end(begin("last-thread.ckpt"));
            must(access("last-thread.ckpt", F_OK) == 0);
            std::exit(0);
        }).detach();
        pthread_exit(nullptr);
    });
    in_child([] {
        dup2(begin("stdout.ckpt"), STDOUT_FILENO);
        std::exit(std::printf(" printf") < 0);
    });
    std::fputs("in the buffer at exit", std::fopen("left-open.ckpt", "w"));
}
